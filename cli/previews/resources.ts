/**
 * All that a preview has on its engine. It is found there and not in the state, so its removal needs no image, source
 * or secret, and misses nothing that a failed deploy left. Each thing must have both the preview's labels and its name.
 */
import { builtImageName } from "../../stacks/components/app.ts";
import { isTask } from "../../stacks/components/index.ts";
import { dockerName, LABELS } from "../../stacks/names.ts";
import { isPreviewName } from "../../stacks/previews/identity.ts";
import { forget } from "../deploy/history/tidy.ts";
import { leaveAll } from "../deploy/sites/leave.ts";
import { isAnonymous } from "../host/engine/anonymous-volumes.ts";
import { unlessMissing, unlessStatus } from "../host/engine/connect.ts";
import { nameOf, roleOf } from "../host/engine/containers.ts";
import type { Host } from "../host/host.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";

function filtersOf({ owner }: Host) {
  if (!isPreviewName(owner.name)) throw new Error(`${owner.name} is not the name of a preview.`);
  return { label: [`${LABELS.name}=${owner.name}`, `${LABELS.environment}=${owner.id}`] };
}

async function resourcesOf(host: Host) {
  const [{ docker, owner }, filters] = [host, filtersOf(host)];
  const [containers, networks, { Volumes }] = await Promise.all([
    docker.listContainers({ all: true, filters }),
    docker.listNetworks({ filters }),
    docker.listVolumes({ filters }),
  ]);
  const isNamed = (name: string) => name.startsWith(dockerName(owner, ""));
  return {
    // Anyone's container gets the labels of a built image that it runs.
    containers: containers.filter((each) => isNamed(nameOf(each)) || isTask(roleOf(each))),
    networks: networks.map(({ Name }) => Name).filter(isNamed),
    volumes: (Volumes ?? []).map(({ Name }) => Name).filter(isNamed),
  };
}

export async function hasResources(host: Host): Promise<boolean> {
  return Object.values(await resourcesOf(host)).some((each) => each.length > 0);
}

/** Under the preview's lock. Nothing is forced but its containers, so the engine spares what another uses. */
export async function removeResources(host: Host): Promise<void> {
  const { docker } = host;
  await leaveAll(docker, host);
  const { containers } = await resourcesOf(host);
  await Promise.all(
    containers.map(({ Id }) => unlessMissing(docker.getContainer(Id).remove({ force: true }))),
  );
  const mounted = containers.flatMap(({ Mounts }) => Mounts.map(({ Name = "" }) => Name));
  for (const name of mounted.filter(isAnonymous))
    await docker.getVolume(name).remove().catch(unlessStatus(404, 409));
  await forget(host, host);
  await removeImages(host);

  const { networks, volumes } = await resourcesOf(host);
  const remove = (name: string, removal: Promise<unknown>) =>
    unlessMissing(removal).catch((error) => {
      const reason = error.json?.message ?? reasonOf(error);
      throw new Failure(
        `${name} is in use by something that is not the preview's (${reason.trim()}). Remove or disconnect that, and run this again.`,
      );
    });
  for (const name of networks) await remove(name, docker.getNetwork(name).remove());
  for (const name of volumes) await remove(name, docker.getVolume(name).remove());
}

/** Only its own tags, so an image that has another stays. */
async function removeImages(host: Host): Promise<void> {
  const { docker, owner } = host;
  const repository = builtImageName(owner);
  const [tagged, untagged] = await Promise.all([
    docker.listImages({ filters: { reference: [repository] } }),
    docker.listImages({ filters: { ...filtersOf(host), dangling: ["true"] } }),
  ]);
  const tags = tagged
    .flatMap(({ RepoTags }) => RepoTags ?? [])
    .filter((tag) => tag.startsWith(`${repository}:`));
  for (const name of [...tags, ...untagged.map(({ Id }) => Id)])
    await docker.getImage(name).remove().catch(unlessStatus(404, 409));
}
