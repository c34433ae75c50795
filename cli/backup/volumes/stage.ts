/** Unpacks a volume's tar into a volume that nothing else mounts, and later copies it over the live one. */
import { Readable } from "node:stream";
import type Docker from "dockerode";
import { KEEPS_OWNERS, MEASURES } from "../../../stacks/backups/volume-scripts.ts";
import { isServer, isTask } from "../../../stacks/components/index.ts";
import { dockerName } from "../../../stacks/names.ts";
import { settle } from "../../deploy/tenants.ts";
import { unlessMissing, unlessStatus } from "../../host/engine/connect.ts";
import { roleOf } from "../../host/engine/containers.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import type { Host } from "../../host/host.ts";
import { unitCalled } from "../../host/locate.ts";
import type { Lock } from "../../host/lock/lock.ts";
import { poll } from "../../system/poll.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import type { Staged, Staging } from "../staged.ts";
import { type Source, upload } from "../transfer.ts";
import { membersOf, shown } from "./archive.ts";
import { createVolume, mountOf, noRoom, notDeployed, withHelper } from "./helpers.ts";
import type { Volume } from "./scope.ts";

/** busybox's tar leaves links to root, and folders with the time of their last member. Takes "<owner> <time> <name>". */
const MEND = `for each; do
  rest=\${each#* }
  chown -h "\${each%% *}" "./\${rest#* }" && touch -h -d "@\${rest%% *}" "./\${rest#* }" || exit 255
done`;

/** Makes /to the same as /from. cp keeps all but the times of symbolic links. */
const MIRROR = `set -e; cd /from
find /to -mindepth 1 -maxdepth 1 -exec rm -rf {} +
cp -a . /to
find . -type l -exec sh -ec 'for link; do touch -h -d "@$(stat -c %Y "$link")" "/to/$link"; done' sh {} +
sync -f /to`;

type Context = Pick<Staging<never>, "host" | "lock" | "finallyRun">;

export async function stageVolume(context: Context, volume: Volume, source: Source): Promise<Staged> {
  const { host, lock } = context;
  const holder = (await unitCalled(host, volume.holder.name))?.name;
  if (!holder) throw notDeployed(host, volume);
  const live = dockerName(host.environment, volume.key);
  const [restoring, replaced] = [`${live}.restoring`, `${live}.replaced`];

  await renew(host, restoring);
  context.finallyRun(() => removeVolume(host, restoring));
  await unpack(host, lock, restoring, source, `Loading ${volume.setting}`);
  await handOver(host, lock, holder, { volume: restoring, target: volume.path });

  const mirror = (from: string, to: string) => {
    const mounts = [
      { volume: from, target: "/from", readOnly: true, noCopy: true },
      { volume: to, target: "/to", noCopy: true },
    ];
    return withHelper(host, lock, { mounts, capabilities: KEEPS_OWNERS }, (helper) => shell(helper, MIRROR));
  };
  let isSetAside = false;
  return {
    isMigrated: !isServer(volume.holder.kind.role),
    server: isServer(volume.holder.kind.role)
      ? { name: holder, startTimeoutMs: volume.holder.workload.startTimeoutMs }
      : undefined,
    async swap() {
      console.error(`Swapping ${volume.setting}`);
      await renew(host, replaced);
      context.finallyRun(() => removeVolume(host, replaced));
      await mirror(live, replaced);
      isSetAside = true;
      await mirror(restoring, live);
    },
    async swapBack() {
      if (isSetAside) await mirror(replaced, live);
    },
  };
}

/** Each archive is unpacked, its live volume is set aside, and then the archive's files take that one's place. */
export async function checkRoom(
  host: Host,
  lock: Lock,
  loads: readonly { volume: Volume; source: Source }[],
): Promise<void> {
  if (loads.length === 0) return;
  for (const { volume } of loads)
    await removeVolume(host, `${dockerName(host.environment, volume.key)}.restoring`);
  const mounts = loads.map(({ volume }, index) => ({
    ...mountOf(host, volume, `/${index}`),
    readOnly: true,
  }));
  const script = `${MEASURES}\nroom /0; for each; do bytes $each; done`;
  const measured = await withHelper(host, lock, { mounts, capabilities: ["DAC_OVERRIDE"] }, (helper) =>
    shell(helper, script, ...mounts.map(({ target }) => target)),
  );
  const [room = 0, ...sizes] = measured.trim().split("\n").map(Number);
  const needed = loads.reduce(
    (sum, { source: { bytes } }, index) => sum + bytes + Math.max(bytes, sizes[index] ?? 0),
    0,
  );
  if (needed > room)
    throw new Failure(
      `${noRoom("Restoring the volumes", needed, room)} Free some space, or restore them one at a time with --only.`,
    );
}

/** In a container that can write to nothing else. */
async function unpack(host: Host, lock: Lock, volume: string, source: Source, label: string): Promise<void> {
  for await (const { type, name } of membersOf(source.path))
    if (type === "device") console.error(`Warning: ${shown(name)} is a device, and is left out.`);
  const mounts = [{ volume, target: "/volume", noCopy: true }];
  await withHelper(host, lock, { mounts, capabilities: KEEPS_OWNERS }, async (helper) => {
    await upload(helper, ["tar", "-x", "--numeric-owner", "-C", "/volume"], source, label);
    const command = ["sh", "-c", 'cd /volume && xargs -0 -r sh -c "$0" sh', MEND];
    await execOrFail(helper, command, { stdin: Readable.from(toMend(source.path)), timeoutMs: Infinity });
  }).catch((error) => {
    throw new Failure(`${label} failed. ${reasonOf(error)}`);
  });
}

async function* toMend(archive: string): AsyncGenerator<Buffer> {
  for await (const { type, owner, modified, name } of membersOf(archive)) {
    if (type === "folder" || type === "symbolic link")
      yield Buffer.from(`${owner} ${modified || 0} ${name}\0`, "latin1");
  }
}

/** As a deploy does, for the user that runs now, who may not be the backup's. */
async function handOver(host: Host, lock: Lock, holder: string, mount: { volume: string; target: string }) {
  const { image, user, capabilities } = await host.runtime.blueprint(holder);
  const tenant = {
    image,
    user,
    setsOwners: /CHOWN|DAC_OVERRIDE/.test(String(capabilities)),
    volumes: [mount],
  };
  await settle(host.runtime.docker, { ...host, lockId: lock.id }, tenant, () => []);
}

function shell(helper: Docker.Container, script: string, ...args: string[]): Promise<string> {
  return execOrFail(helper, ["sh", "-c", script, "sh", ...args], { timeoutMs: Infinity });
}

async function renew(host: Host, name: string): Promise<void> {
  await removeVolume(host, name);
  await createVolume(host, name);
}

/** A killed restore's helpers may still hold it. */
async function removeVolume({ runtime: { docker } }: Host, name: string): Promise<void> {
  const holders = () => docker.listContainers({ all: true, filters: { volume: [name] } });
  for (const { Id, Labels } of await holders()) {
    if (isTask(roleOf({ Labels })))
      await docker.getContainer(Id).remove({ force: true, v: true }).catch(unlessStatus(404, 409));
  }
  await poll(10_000, async () => (await holders()).length === 0);
  await unlessMissing(docker.getVolume(name).remove());
}
