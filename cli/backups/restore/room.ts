/** Keeps a restore from filling the disk that the live stores write to. It counts whole blocks, and inodes. */
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import type { Usage } from "../../../agent/backups/format.ts";
import { SPARE_BYTES } from "../../../agent/backups/room.ts";
import type { Disk } from "../../../agent/health/facts.ts";
import { SPARE } from "../../../agent/health/host.ts";
import { size } from "../../../agent/text.ts";
import { diskUnder } from "../../host/engine/disk.ts";
import type { Task } from "../../host/engine/task.ts";
import { Failure } from "../../terminal/failure.ts";
import { inHelper, type Job, type Loading } from "./job.ts";
import { type Folder, isKept, readRecords } from "./records.ts";
import { runOnFolders } from "./swap.ts";

const WATCH_MS = 400;

type Locked = Pick<Job, "host" | "lock">;

export const NOTHING: Usage = { bytes: 0, inodes: 0 };

export function total(usages: readonly Usage[]): Usage {
  return usages.reduce(
    (sum, each) => ({ bytes: sum.bytes + each.bytes, inodes: sum.inodes + each.inodes }),
    NOTHING,
  );
}

/** A volume's live files are copied aside, and the incoming ones then take their place. */
export function neededToSwap(live: Usage, incoming: Usage): Usage {
  return { bytes: Math.max(live.bytes, incoming.bytes), inodes: Math.max(live.inodes, incoming.inodes) };
}

export async function measure(job: Job, folders: readonly Folder[]): Promise<Usage[]> {
  if (folders.length === 0) return [];
  const output = await runOnFolders(job, [["measure", ...folders]], { readOnly: true });
  return output
    .trim()
    .split("\n")
    .map((line) => {
      const [bytes = 0, inodes = 0] = line.split(" ").map(Number);
      return { bytes, inodes };
    });
}

/** What the disk lacks for this much more, with a margin for the stores. */
export function shortage({ freeBytes, freeFiles }: Disk, { bytes, inodes }: Usage): string | undefined {
  if (bytes + SPARE_BYTES > freeBytes)
    return `The restore needs ${size(bytes + SPARE_BYTES)} more of the host's disk, and ${size(freeBytes)} is free.`;
  if (freeFiles !== null && inodes + SPARE.files > freeFiles)
    return `The restore needs room for ${inodes + SPARE.files} more files (inodes), and the host's disk has ${freeFiles}.`;
  return undefined;
}

export async function checkRoom({ host, lock }: Locked, needed: Usage): Promise<void> {
  const { docker } = host.runtime;
  const lack = shortage(await diskUnder(docker.getContainer(lock.id)), needed);
  if (!lack) return;
  const kept = (await readRecords(docker, host.owner)).filter(isKept).at(-1);
  const discard = kept
    ? ` "firsthop restore ${host.owner.id} --discard ${kept.id}" deletes the data that was replaced at ${kept.at}.`
    : "";
  throw new Failure(`${lack} Free some space, or restore one part at a time with --only.${discard}`);
}

/** What a backup grows into cannot always be told beforehand. If the disk runs low this throws, and the caller removes the container. */
export async function watchingRoom<T>(job: Locked, work: Promise<T>): Promise<T> {
  let isDone = false;
  const watch = async () => {
    while (!isDone) {
      await checkRoom(job, NOTHING);
      await sleep(WATCH_MS);
    }
    return work;
  };
  return Promise.race([work, watch()]).finally(() => {
    isDone = true;
  });
}

/** A helper that the backup's files can be fed to, and that is removed if the disk runs low. */
export function inLoader<T>(
  job: Loading,
  needs: Partial<Task>,
  act: (helper: Docker.Container) => Promise<T>,
): Promise<T> {
  return inHelper(job, { ...needs, volumesFrom: job.source.volumesFrom }, (helper) =>
    watchingRoom(job, act(helper)),
  );
}
