/**
 * Docker makes an anonymous volume for each VOLUME of an image that nothing is mounted over, one for each
 * container, and deletes it with `docker rm -v`, a prune or a swarm's task. It never deletes a volume that
 * a container refers to, so a container that is never started, the keeper, holds on to each.
 */

import type Docker from "dockerode";
import { taskLabels } from "../../../stacks/components/task.ts";
import { dockerName, LABELS, type Owner } from "../../../stacks/names.ts";
import { log } from "../../terminal/log.ts";
import { unlessMissing, unlessStatus } from "./connect.ts";
import { listContainers, nameOf } from "./containers.ts";
import { runTask, type TaskContext } from "./task.ts";

export interface AnonymousVolume {
  readonly name: string;
  readonly path: string;
  readonly container: string;
  readonly image: string;
}

type Keeper = "kept" | "unused";

/** Passes if two folders list the same files, by size and time. It reads no more of the first than it must. */
const SAME_FILES = `list() { cd "$1" && find . -type d && find . ! -type d -exec stat -c '%n %s %Y' {} +; }
most=$(($(list /fresh | wc -l) + 1))
[ "$(list /used | head -n $most | sort | sha256sum)" = "$(list /fresh | sort | sha256sum)" ]`;

export const isAnonymous = (volume: string) => /^[0-9a-f]{64}$/.test(volume);

export function anonymousVolumes(containers: readonly Docker.ContainerInfo[]): AnonymousVolume[] {
  return containers.flatMap((container) =>
    container.Mounts.flatMap(({ Name = "", Destination }) =>
      isAnonymous(Name) && !isKeeper(container)
        ? [{ name: Name, path: Destination, container: nameOf(container), image: container.ImageID }]
        : [],
    ),
  );
}

/** Whether it differs from what its image fills a new one with. In doubt, it does. */
export async function isWritten(
  docker: Docker,
  context: TaskContext,
  { name, path, image }: AnonymousVolume,
): Promise<boolean> {
  const fresh = await docker.createContainer({
    Image: image,
    Entrypoint: ["never-started"],
    Labels: taskLabels(context.owner),
    HostConfig: { NetworkMode: "none" },
  });
  try {
    const filled = (await fresh.inspect()).Mounts.find(({ Destination }) => Destination === path)?.Name;
    if (!filled) return true;
    const { code } = await runTask(docker, context, {
      command: ["sh", "-c", SAME_FILES],
      capabilities: ["DAC_OVERRIDE"],
      mounts: [
        { volume: name, target: "/used", readOnly: true },
        { volume: filled, target: "/fresh", readOnly: true },
      ],
    });
    return code !== 0;
  } finally {
    await fresh.remove({ v: true });
  }
}

/** Holds on to a volume, whatever becomes of its container. */
export async function keep(docker: Docker, context: TaskContext, volume: AnonymousVolume): Promise<void> {
  await unlessMissing(docker.getContainer(keeperName(context.owner, "unused", volume)).remove());
  await docker
    .createContainer({
      name: keeperName(context.owner, "kept", volume),
      Image: context.toolsImage,
      Cmd: ["true"],
      Labels: { ...taskLabels(context.owner), [LABELS.keptFrom]: volume.container },
      HostConfig: {
        NetworkMode: "none",
        Mounts: [
          { Type: "volume", Source: volume.name, Target: volume.path, VolumeOptions: { NoCopy: true } },
        ],
      } as Docker.HostConfig,
    })
    .catch(unlessStatus(409));
}

/** Lets `end` stop or remove the containers. Their volumes that were written to stay, and the rest go. */
export async function sparingData(
  context: TaskContext & { readonly volumePaths?: readonly string[] },
  places: readonly { docker: Docker; containers: readonly Docker.ContainerInfo[] }[],
  end: () => Promise<unknown>,
  say: (line: string) => void = log,
): Promise<void> {
  const volumes = places.flatMap(({ docker, containers }) =>
    anonymousVolumes(containers).map((volume) => ({ docker, volume })),
  );
  for (const { docker, volume } of volumes) await keep(docker, context, volume);
  await end();
  for (const { docker, volume } of volumes) {
    if (await isWritten(docker, context, volume))
      say(keptNotice(context.owner, volume, context.volumePaths?.includes(volume.path)));
    else {
      const keeper = docker.getContainer(keeperName(context.owner, "kept", volume));
      await keeper.rename({ name: keeperName(context.owner, "unused", volume) });
    }
  }
  for (const { docker } of places) await sweepUnused(docker, context.owner);
}

/** Removes the volumes that nothing was written to, once their containers have gone. */
export async function sweepUnused(docker: Docker, owner: Owner, { isLast = false } = {}): Promise<void> {
  const all = await listContainers(docker, owner);
  const inUse = anonymousVolumes(all).map(({ name }) => name);
  for (const keeper of all.filter((each) => nameOf(each).startsWith(dockerName(owner, "unused-")))) {
    const volume = keeper.Mounts[0]?.Name ?? "";
    if (inUse.includes(volume) && !isLast) continue;
    await unlessMissing(docker.getContainer(keeper.Id).remove());
    await docker.getVolume(volume).remove().catch(unlessStatus(404, 409));
  }
}

/** What was kept of a container that has gone, newest first. */
export async function keptFrom(docker: Docker, owner: Owner, container: string): Promise<AnonymousVolume[]> {
  const keepers = (await listContainers(docker, owner)).filter(
    ({ Labels }) => Labels[LABELS.keptFrom] === container,
  );
  return keepers.flatMap(({ Mounts, ImageID: image }) =>
    Mounts.map(({ Name: name = "", Destination: path }) => ({ name, path, container, image })),
  );
}

export function keptNotice(owner: Owner, volume: AnonymousVolume, isTakenOver = false): string {
  const keeper = keeperName(owner, "kept", volume);
  const removal = `"docker rm ${keeper}; docker volume rm ${volume.name}"`;
  return isTakenOver
    ? `What ${volume.container} had in ${volume.path} also stays on the host as it was. Delete that copy with ${removal}.`
    : `Warning: ${volume.container} wrote to ${volume.path}, which no new container gets. The files stay on the host. Copy them with "docker cp ${keeper}:${volume.path} .", or delete them with ${removal}.`;
}

function keeperName(owner: Owner, kind: Keeper, { name }: AnonymousVolume): string {
  return dockerName(owner, `${kind}-${name.slice(0, 12)}`);
}

function isKeeper(container: Docker.ContainerInfo): boolean {
  return /-(kept|unused)-[0-9a-f]{12}$/.test(nameOf(container));
}
