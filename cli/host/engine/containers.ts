import { Readable } from "node:stream";
import type Docker from "dockerode";
import { isEdge, type Trait } from "../../../stacks/components/index.ts";
import { LABELS, type Owner } from "../../../stacks/names.ts";
import { unlessMissing, unlessStatus } from "./connect.ts";
import { textOfFrames } from "./exec.ts";

export function ownedBy({ name }: Owner) {
  return { label: [`${LABELS.name}=${name}`] };
}

/** The environment's containers, running or not. */
export async function listContainers(
  docker: Docker,
  owner: Owner,
  is: Trait = () => true,
): Promise<Docker.ContainerInfo[]> {
  const all = await docker.listContainers({ all: true, filters: ownedBy(owner) });
  return all.filter((container) => is(roleOf(container)));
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

/** Stops it gracefully first. Its volumes stay, the nameless ones too. */
export async function removeContainer(container: Docker.Container): Promise<void> {
  await stopContainer(container);
  await unlessMissing(container.remove({ force: true }));
}
