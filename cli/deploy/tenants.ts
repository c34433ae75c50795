/** Readies the volumes that a description names for the program that is about to use them. */
import type Docker from "dockerode";
import { TOOLS_MOUNT } from "../../stacks/components/app.ts";
import { taskLabels } from "../../stacks/components/task.ts";
import { dockerName, type Mount } from "../../stacks/names.ts";
import { BUSYBOX, type Tenant } from "../../stacks/steps.ts";
import type { NamelessVolume } from "../host/engine/nameless-volumes.ts";
import { runTask, runTaskOrFail, type TaskContext } from "../host/engine/task.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";

const LOOKED_AT = "/.firsthop-volume-";

/** A volume can be of any size, and the lock ends the work if the deploy dies. */
const AS_ROOT = {
  capabilities: ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"],
  timeoutMs: 24 * 3_600_000,
  memoryMb: 256,
};

/** Prints the user's IDs. Then for each path: its volume's owner, whether that is empty, and the image's owner. */
const LOOK = `b=$0 number=0; echo "$($b id -u):$($b id -g)"
for path; do
  volume=${LOOKED_AT}$number; number=$((number + 1))
  first=$($b find $volume -mindepth 1 -maxdepth 1 2>&1 | $b head -n 1 | $b wc -l)
  echo $($b stat -c %u $volume) $first $($b stat -L -c %u "$path" 2>/dev/null)
done`;

/**
 * Docker gives an empty volume the owner of the image's folder with each new container, and the provider cannot
 * forbid that before Docker 26. So where that would undo this, a file keeps the volume from being empty.
 * The folder itself goes last, so that a change that was cut short is made again.
 */
const HAND_OVER = `set -e
[ -z "$1" ] || [ -n "$(find /volume -mindepth 1 | head -n 1)" ] || touch /volume/.firsthop-keep
find /volume -depth -exec chown -h "$0" {} +`;

/** Where replicas had a file each, the newest wins. */
const TAKE_OVER = `clear() { find /volume -mindepth 1 -maxdepth 1 -exec rm -rf {} + && chown 0:0 /volume; }
clear || exit
for from; do cp -a -u "$from/." /volume || { clear; exit 1; }; done`;

/** The nameless volumes whose files are to replace those of the volume at a path. */
type Heritage = (path: string, isNew: boolean) => readonly NamelessVolume[];

/** A new volume starts with what the image has at its path, and each belongs to the program's user. */
export async function settle(
  docker: Docker,
  context: TaskContext & { readonly lockId: string },
  tenant: Tenant,
  heritage: Heritage,
): Promise<void> {
  if (tenant.volumes.length === 0) return;
  const [ids = "", ...lines] = await look(docker, context, tenant);
  const [uid] = ids.split(":");
  const asRoot = (command: string[], mounts: Mount<string>[]) =>
    runTaskOrFail(docker, context, { ...AS_ROOT, lockId: context.lockId, command, mounts });

  for (const [index, { volume, target }] of tenant.volumes.entries()) {
    const [owner, files, imageOwner] = lines[index]?.split(" ") ?? [];
    const isNew = files === "0" && owner === "0";
    const wouldChange = imageOwner !== undefined && imageOwner !== uid;
    const own = { volume, target: "/volume", noCopy: true };
    const sources = heritage(target, isNew);
    if (sources.length > 0) {
      console.log(`Taking over ${target} from ${sources.map(({ container }) => container).join(" and ")}`);
      const from = sources.map(({ name }, number) => ({
        volume: name,
        target: `/${number}`,
        readOnly: true,
      }));
      await asRoot(["sh", "-c", TAKE_OVER, "sh", ...from.map((each) => each.target)], [own, ...from]);
    } else if (isNew || (files === "0" && wouldChange)) {
      await fill(docker, context, tenant.image, { volume, target });
    } else if (owner === uid) continue;
    if (uid === "0" && tenant.setsOwners) continue;
    await asRoot(["sh", "-c", HAND_OVER, ids, wouldChange ? "keep" : ""], [own]);
  }
}

/** In the program's own image, which alone knows what a user's name stands for. */
async function look(docker: Docker, context: TaskContext, { image, user, volumes }: Tenant) {
  const task = {
    ...{ image, user, entrypoint: [BUSYBOX] },
    command: ["sh", "-c", LOOK, BUSYBOX, ...volumes.map(({ target }) => target)],
    mounts: [
      { ...TOOLS_MOUNT, volume: dockerName(context.owner, TOOLS_MOUNT.volume) },
      ...volumes.map(({ volume }, number) => ({ volume, target: LOOKED_AT + number, readOnly: true })),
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
