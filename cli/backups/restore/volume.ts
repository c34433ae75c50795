/** Loads a volume's files into a volume of their own, in a container that can write nowhere else. */
import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { inBlocks, walk } from "../../../agent/backups/files.ts";
import { type Usage, volumeFile, volumeTree } from "../../../agent/backups/format.ts";
import { membersIn, membersOf, packTar } from "../../../agent/backups/tar.ts";
import type { Inspection } from "../../../agent/backups/unpack.ts";
import { AGENT_COMMAND } from "../../../agent/config.ts";
import { TOOLS_MOUNT } from "../../../stacks/components/app.ts";
import { isServer } from "../../../stacks/components/index.ts";
import { dockerName, type Owner } from "../../../stacks/names.ts";
import { BUSYBOX } from "../../../stacks/steps.ts";
import { KEEPS_OWNERS } from "../../host/engine/task.ts";
import { unitCalled } from "../../host/locate.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { runAgent, withAgentCopy } from "../agent.ts";
import { createVolume, notDeployed } from "../helpers.ts";
import type { Volume } from "../volume-scope.ts";
import type { Loaded, Loading, Source } from "./job.ts";
import { recordVolume } from "./records.ts";
import { watchingRoom } from "./room.ts";

const FOLDER = "/volume";
const UNPACK = ["unpack", FOLDER, BUSYBOX];

export const loadingVolume = (owner: Owner, { key }: Volume) => `${dockerName(owner, key)}.restoring`;

/** What the volume takes once it is loaded. Throws if a member of a tar on this machine would land outside it. */
export async function unpackedUsage(source: Source, { setting }: Volume): Promise<Usage> {
  const { bytes = 0, tree } = source.manifest.volumes?.[setting] ?? {};
  const path = source.pathOf?.(volumeFile(setting));
  if (tree || !path) return tree ?? { bytes, inodes: 0 };
  const usage = { bytes: 0, inodes: 0 };
  try {
    for await (const { type, size } of membersOf(createReadStream(path))) {
      usage.bytes += inBlocks(type === "Directory" ? 1 : size);
      if (type !== "Link") usage.inodes++;
    }
  } catch (error) {
    throw new Failure(
      `${volumeFile(setting)} was not restored. ${reasonOf(error)} Use another backup, or leave it out with --only.`,
    );
  }
  return usage;
}

export async function loadVolume(job: Loading, volume: Volume): Promise<Loaded> {
  const { host, target } = job;
  const { setting, holder, key } = volume;
  const unit = (await unitCalled(host, holder.name))?.name;
  if (!unit) throw notDeployed(host, volume);
  const incoming = target.volume(loadingVolume(host.owner, volume));
  await createVolume(host, incoming);
  const { files, databases, faults } = await fill(job, setting, incoming).catch((error) => {
    throw new Failure(`Loading ${setting} failed. ${reasonOf(error)}`);
  });

  const { startTimeoutMs } = holder.workload;
  return {
    found: databases > 0 ? { files, databases } : { files },
    problems: faults.map((fault) => `In ${setting}, ${fault}.`),
    slot: {
      name: setting,
      server: isServer(holder.kind.role) ? { unit, startTimeoutMs, isStore: false } : undefined,
      live: { volume: target.volume(dockerName(host.owner, key)), path: "" },
      incoming: { volume: incoming, path: "" },
      replaced: { volume: target.volume(recordVolume(host.owner, job.id)), path: setting },
    },
  };
}

/** The tree first, if the backup has one, and the tar over it. */
async function fill(job: Loading, setting: string, volume: string): Promise<Inspection> {
  const { host, lock, source } = job;
  const hasTree = source.manifest.volumes?.[setting]?.tree !== undefined;
  if (hasTree) await source.restoreTree?.(setting, volume, (work) => watchingRoom(job, work));
  const needs = {
    lockId: lock.id,
    volumesFrom: source.volumesFrom,
    capabilities: KEEPS_OWNERS,
    mounts: [
      { volume, target: FOLDER, noCopy: true },
      { ...TOOLS_MOUNT, volume: dockerName(host.owner, TOOLS_MOUNT.volume) },
    ],
  };
  return withAgentCopy(host, needs, async (agent) => {
    const treeHere = hasTree && source.pathOf?.(volumeTree(setting));
    if (treeHere)
      await watchingRoom(
        job,
        runAgent(agent, UNPACK, { stdin: Readable.from(packTar(membersIn(treeHere, walk(treeHere)))) }),
      );
    await watchingRoom(job, source.feed(volumeFile(setting), agent, [...AGENT_COMMAND, ...UNPACK]));
    return JSON.parse(await runAgent(agent, ["inspect-volume", FOLDER]));
  });
}
