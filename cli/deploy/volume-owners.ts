/** Readies the volumes that a description names for the program that is about to use them. */

import type Docker from "dockerode";
import { TOOLS_MOUNT } from "../../stacks/components/app.ts";
import { taskLabels } from "../../stacks/components/task.ts";
import { dockerName, type Mount } from "../../stacks/names.ts";
import { readScript } from "../../stacks/scripts.ts";
import { BUSYBOX, type VolumeUser } from "../../stacks/steps.ts";
import type { AnonymousVolume } from "../host/engine/anonymous-volumes.ts";
import { runTask, runTaskOrFail, type TaskContext } from "../host/engine/task.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";

const MOUNT_PREFIX = "/.firsthop-volume-";

/** A volume can be of any size, and the lock ends the work if the deploy dies. */
const AS_ROOT = {
  capabilities: ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"],
  timeoutMs: 24 * 3_600_000,
  memoryMb: 256,
};

const script = (name: string) => ["sh", "-c", readScript(`cli/deploy/${name}.sh`), name];

/** The anonymous volumes whose files are to replace those of the volume at a path. */
type VolumesToImport = (path: string, isNew: boolean) => readonly AnonymousVolume[];

/** A new volume starts with what the image has at its path, and each belongs to the program's user. */
export async function prepareVolumes(
  docker: Docker,
  context: TaskContext & { readonly lockId: string },
  volumeUser: VolumeUser,
  volumesToImport: VolumesToImport,
): Promise<void> {
  if (volumeUser.volumes.length === 0) return;
  const [ids = "", ...lines] = await inspectVolumes(docker, context, volumeUser);
  const [uid] = ids.split(":");
  const asRoot = (command: string[], mounts: Mount<string>[]) =>
    runTaskOrFail(docker, context, { ...AS_ROOT, lockId: context.lockId, command, mounts });

  for (const [index, { volume, target }] of volumeUser.volumes.entries()) {
    const [owner, files, imageOwner] = lines[index]?.split(" ") ?? [];
    const isNew = files === "0" && owner === "0";
    const wouldChange = imageOwner !== undefined && imageOwner !== uid;
    const own = { volume, target: "/volume", noCopy: true };
    const sources = volumesToImport(target, isNew);
    if (sources.length > 0) {
      log(`Taking over ${target} from ${sources.map(({ container }) => container).join(" and ")}`);
      const from = sources.map(({ name }, number) => ({
        volume: name,
        target: `/${number}`,
        readOnly: true,
      }));
      await asRoot(
        [...script("import-volumes"), own.target, ...from.map((each) => each.target)],
        [own, ...from],
      );
    } else if (isNew || (files === "0" && wouldChange)) {
      await fill(docker, context, volumeUser.image, { volume, target });
    } else if (owner === uid) continue;
    if (uid === "0" && volumeUser.setsOwners) continue;
    await asRoot([...script("chown-volume"), own.target, ids, wouldChange ? "keep" : ""], [own]);
  }
}

/** In the program's own image, which alone knows what a user's name stands for. */
async function inspectVolumes(docker: Docker, context: TaskContext, { image, user, volumes }: VolumeUser) {
  const task = {
    ...{ image, user, entrypoint: [BUSYBOX] },
    command: [...script("inspect-volumes"), BUSYBOX, MOUNT_PREFIX, ...volumes.map(({ target }) => target)],
    mounts: [
      { ...TOOLS_MOUNT, volume: dockerName(context.owner, TOOLS_MOUNT.volume) },
      ...volumes.map(({ volume }, number) => ({ volume, target: MOUNT_PREFIX + number, readOnly: true })),
    ],
  };
  const refuse = (reason: string) =>
    new Failure(
      `The image could not run as the user "${user}" (${reason.trim()}). Name a user that it has, or give numbers, such as "1000:1000".`,
    );
  const remove = (container: Docker.Container) => container.remove({ force: true, v: true });
  const { code, output } = await runTask(docker, context, task, remove).catch((error) => {
    throw error instanceof Failure ? refuse(reasonOf(error)) : error;
  });
  if (code !== 0) throw refuse(output);
  return output.split("\n");
}

/** Docker fills an empty volume as it makes a container. */
async function fill(
  docker: Docker,
  { owner }: TaskContext,
  image: string,
  { volume, target }: Mount<string>,
) {
  const container = await docker.createContainer({
    Image: image,
    Entrypoint: ["never-started"],
    Labels: taskLabels(owner),
    HostConfig: { NetworkMode: "none", Mounts: [{ Type: "volume", Source: volume, Target: target }] },
  });
  await container.remove({ v: true });
}
