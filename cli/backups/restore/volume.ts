/** Unpacks a volume's tar into a volume of its own, in a container that can write nowhere else. */
import { Readable } from "node:stream";
import { volumeFile } from "../../../stacks/backups/format.ts";
import { KEEPS_OWNERS } from "../../../stacks/backups/volume-scripts.ts";
import { isServer } from "../../../stacks/components/index.ts";
import { dockerName, type Owner } from "../../../stacks/names.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import { unitCalled } from "../../host/locate.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { membersOf, shown } from "../volumes/archive.ts";
import { createVolume, notDeployed } from "../volumes/helpers.ts";
import type { Volume } from "../volumes/scope.ts";
import type { Loaded, Loading, Source } from "./job.ts";
import { recordVolume } from "./records.ts";
import { inWatchedHelper, type Usage } from "./room.ts";

const BLOCK = 4096;

/** busybox's tar leaves links to root, and folders with the time of their last member. Takes "<owner> <time> <name>". */
const MEND = `for each; do
  rest=\${each#* }
  chown -h "\${each%% *}" "./\${rest#* }" && touch -h -d "@\${rest%% *}" "./\${rest#* }" || exit 255
done`;

export const loadingVolume = (owner: Owner, { key }: Volume) => `${dockerName(owner, key)}.restoring`;

/** What the tar takes once it is unpacked. Throws if a member would land outside the volume. */
export async function unpackedUsage(source: Source, { setting }: Volume): Promise<Usage> {
  const path = source.pathOf?.(volumeFile(setting));
  if (!path) return { bytes: source.manifest.volumes?.[setting]?.bytes ?? 0, inodes: 0 };
  const usage = { bytes: 0, inodes: 0 };
  for await (const { type, name, bytes } of membersOf(path)) {
    if (type === "device") console.error(`Warning: ${shown(name)} is a device, and is left out.`);
    usage.bytes += type === "folder" ? BLOCK : Math.ceil(bytes / BLOCK) * BLOCK;
    if (type !== "hard link") usage.inodes++;
  }
  return usage;
}

export async function loadVolume(job: Loading, volume: Volume): Promise<Loaded> {
  const { host, source, target } = job;
  const { setting, holder, key } = volume;
  const unit = (await unitCalled(host, holder.name))?.name;
  if (!unit) throw notDeployed(host, volume);
  const incoming = target.volume(loadingVolume(host.owner, volume));
  await createVolume(host, incoming);

  const needs = {
    mounts: [{ volume: incoming, target: "/volume", noCopy: true }],
    capabilities: KEEPS_OWNERS,
  };
  const files = await inWatchedHelper(job, needs, async (helper) => {
    const shell = (script: string, stdin?: Readable) =>
      execOrFail(helper, ["sh", "-c", script, MEND], { stdin, timeoutMs: Infinity });
    await source.feed(volumeFile(setting), helper, ["tar", "-x", "--numeric-owner", "-C", "/volume"]);
    const path = source.pathOf?.(volumeFile(setting));
    if (path) await shell('cd /volume && xargs -0 -r sh -c "$0" sh', Readable.from(toMend(path)));
    return Number(await shell("find /volume -type f -print0 | tr -cd '\\0' | wc -c"));
  }).catch((error) => {
    throw new Failure(`Loading ${setting} failed. ${reasonOf(error)}`);
  });

  const { startTimeoutMs } = holder.workload;
  return {
    found: { files },
    slot: {
      name: setting,
      server: isServer(holder.kind.role) ? { unit, startTimeoutMs, isStore: false } : undefined,
      live: { volume: target.volume(dockerName(host.owner, key)), path: "" },
      incoming: { volume: incoming, path: "" },
      replaced: { volume: target.volume(recordVolume(host.owner, job.id)), path: setting },
    },
  };
}

async function* toMend(archive: string): AsyncGenerator<Buffer> {
  for await (const { type, owner, modified, name } of membersOf(archive)) {
    if (type === "folder" || type === "symbolic link")
      yield Buffer.from(`${owner} ${modified || 0} ${name}\0`, "latin1");
  }
}
