import { Readable } from "node:stream";
import type Docker from "dockerode";
import { isEdge, type Trait } from "../../../stacks/components/index.ts";
import { LABELS, type Owner } from "../../../stacks/names.ts";
import { isTemplateName } from "../../../stacks/runtimes/template.ts";
import { unlessMissing, unlessStatus } from "./connect.ts";
import { textOfFrames } from "./exec.ts";

export function ownedBy({ name }: Owner) {
  return { label: [`${LABELS.name}=${name}`] };
}

/** Ends the name of a container whose release has been replaced, and that was left to finish its work. */
export const FINISHING_SUFFIX = ".finishing";

export function isFinishing(container: Pick<Docker.ContainerInfo, "Names" | "Id">): boolean {
  return nameOf(container).endsWith(FINISHING_SUFFIX);
}

/** The ID that Terraform knows a container by. For a copy, that is its template's. */
export function idInState({ Id, Labels }: Pick<Docker.ContainerInfo, "Id" | "Labels">): string {
  return Labels?.[LABELS.template] ?? Id;
}

/** The environment's containers, running or not. Templates are left out, as their copies stand for them. */
export async function listContainers(
  docker: Docker,
  owner: Owner,
  is: Trait = () => true,
): Promise<Docker.ContainerInfo[]> {
  const all = await docker.listContainers({ all: true, filters: ownedBy(owner) });
  return all.filter((container) => is(roleOf(container)) && !isTemplateName(nameOf(container)));
}

/** The edges that serve the environment: its own, or those of the one that it joins. */
export function listEdges(docker: Docker, owner: Owner): Promise<Docker.ContainerInfo[]> {
  return listContainers(docker, { ...owner, name: owner.join ?? owner.name }, isEdge);
}

export async function runningEdges(engines: readonly Docker[], owner: Owner): Promise<Docker.Container[]> {
  const lists = engines.map(async (docker) => {
    const running = (await listEdges(docker, owner)).filter(({ State }) => State === "running");
    return running.map(({ Id }) => docker.getContainer(Id));
  });
  return (await Promise.all(lists)).flat();
}

/** A swarm adds the task's slot or node, and its ID. The first is enough to tell them apart. */
export function nameOf(container: Pick<Docker.ContainerInfo, "Names" | "Id">): string {
  return container.Names[0]?.slice(1).replace(/(\.\w{1,6})\w*\.\w{25}$/, "$1") ?? container.Id;
}

export function roleOf(container: Pick<Docker.ContainerInfo, "Labels">): string {
  return container.Labels[LABELS.role] ?? "";
}

export async function readLog(
  container: Docker.Container,
  range: { tail?: number; since?: number; until?: number },
): Promise<string> {
  const framed = await container.logs({ stdout: true, stderr: true, ...range });
  return textOfFrames(Readable.from([Buffer.from(framed)]));
}

export async function stopContainer(container: Docker.Container): Promise<void> {
  await container.stop().catch(unlessStatus(304, 404));
}

/** Stops it gracefully first. Its volumes stay, the anonymous ones too. */
export async function removeContainer(container: Docker.Container): Promise<void> {
  await stopContainer(container);
  await unlessMissing(container.remove({ force: true }));
}

/** Creates a container with the name, settings, volumes and networks of `model`. It is not started. */
export async function recreate(docker: Docker, model: Docker.ContainerInspectInfo): Promise<void> {
  const { Config, HostConfig, Id, Image, Mounts, Name, NetworkSettings } = model;
  const named = HostConfig.Mounts ?? [];
  const anonymous = Mounts.filter(
    ({ Type, Destination }) => Type === "volume" && !named.some(({ Target }) => Target === Destination),
  );
  const [first, ...others] = Object.entries(NetworkSettings.Networks).map(([network, { Aliases }]) => ({
    network,
    settings: { Aliases: (Aliases ?? []).filter((alias: string) => !Id.startsWith(alias)) },
  }));
  const container = await docker.createContainer({
    ...Config,
    name: Name.slice(1),
    Image,
    Hostname: undefined,
    HostConfig: {
      ...HostConfig,
      NetworkMode: first?.network,
      Mounts: [
        ...named,
        ...anonymous.map(({ Name = "", Destination }) => ({
          Type: "volume" as const,
          Source: Name,
          Target: Destination,
        })),
      ],
    },
    NetworkingConfig: first && { EndpointsConfig: { [first.network]: first.settings } },
  });
  for (const { network, settings } of others)
    await unlessMissing(
      docker.getNetwork(network).connect({ Container: container.id, EndpointConfig: settings }),
    );
}
