/** A restore and its undo, from top to bottom. */
import { randomBytes } from "node:crypto";
import { unlessMissing } from "../../host/engine/connect.ts";
import { ensureImage } from "../../host/engine/images.ts";
import type { Host } from "../../host/host.ts";
import { type Lock, withLock } from "../../host/lock/lock.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { whileBackupsWait } from "../hold.ts";
import { titleOf } from "../manifest.ts";
import type { Choices, Loaded, Loading, Source } from "./job.ts";
import { liveTarget, logMasker, releaseUnits, startApp } from "./live.ts";
import { checkRoomToSwap, discardLoaded, loadsOf } from "./load.ts";
import {
  type Found,
  isKept,
  isUnfinished,
  readRecords,
  recordVolume,
  removeRecord,
  type Slot,
  setStage,
  undoCommand,
  wayOnOrBack,
} from "./records.ts";
import { acceptData, type LiveJob, recover, replaceData } from "./replace.ts";
import { isCopied, runOnFolders, servingUnit } from "./swap.ts";

export interface Restored {
  readonly loaded: readonly Loaded[];
  /** What is wrong with the app on the new data. */
  readonly problems: readonly string[];
}

export const newRestoreId = () => randomBytes(4).toString("hex");

/** `series` is the series of scheduled backups that this host continues once it has their data. */
export function restore(host: Host, source: Source, choices: Choices, series?: string): Promise<Restored> {
  return withLiveJob(host, async (job, records) => {
    const unfinished = records.find(isUnfinished);
    if (unfinished) {
      console.error("An earlier restore was cut short, and is cleared up first");
      await recover(job, unfinished, records);
    }
    await discardLoaded(job);
    const loaded = await loadAll({ ...job, ...choices, source }).catch((error) => {
      throw new Failure(`${reasonOf(error)}\nThe live data is untouched.`);
    });
    const slots = slotsOf(loaded);
    const title = `the ${source.title ?? titleOf(source.manifest)}`;
    const problems = slots.length > 0 ? await replaceData(job, { title, slots, series }) : [];
    for (const part of loaded) await part.add?.().catch((error) => problems.push(reasonOf(error)));
    return { loaded, problems: [...loaded.flatMap((part) => part.problems ?? []), ...problems] };
  });
}

export const slotsOf = (loaded: readonly Loaded[]) => loaded.flatMap(({ slot }) => slot ?? []);

async function loadAll(job: Loading): Promise<Loaded[]> {
  const loaded = [];
  for (const { load } of await loadsOf(job)) loaded.push(await load());
  await checkRoomToSwap(job, slotsOf(loaded));
  return loaded;
}

/** The record that `--undo` acts on: an unfinished one, the one with this ID, or the newest. */
export function chooseRecord(host: Host, records: readonly Found[], id?: string): Found {
  const kept = records.filter(isKept);
  const [newest] = records;
  const found =
    records.find(isUnfinished) ??
    (id ? kept.find((each) => each.id === id) : kept.find((each) => each === newest));
  if (found) return found;
  const others = kept.map((each) => `${each.id} (${each.at})`).join(", ");
  throw new Failure(
    `${host.environment.id} keeps no data that ${id ? `the restore ${JSON.stringify(id)}` : "its last restore"} replaced. ${others ? `Name one of: ${others}.` : "That is kept for a week, or until the disk needs the room."}`,
  );
}

/** An upgrade's data needs its own image too, which only a deploy can bring back. */
export function refuseUpgrade({ owner }: Host, record: Found): void {
  if (!record.upgrade) return;
  throw new Failure(
    isUnfinished(record)
      ? wayOnOrBack(owner, record)
      : `That data was replaced by ${record.title}, and not by a restore. "${undoCommand(owner.id, record)} ${record.id}" puts it back, with Postgres ${record.upgrade.from.major}.`,
  );
}

/** Puts back what a restore replaced, and keeps what that replaces in turn. Returns what is wrong with the app. */
export function undo(host: Host, id: string): Promise<string[]> {
  return withLiveJob(host, async (job, records) => {
    let record = chooseRecord(host, records, id);
    refuseUpgrade(host, record);
    if (isUnfinished(record)) {
      const problems = await recover(job, record, records);
      // A restore that was rolled back, or an undo that was finished, has left the earlier data in place.
      if ((record.stage === "starting") === Boolean(record.undoes)) return problems;
      record = chooseRecord(
        host,
        await readRecords(host.runtime.docker, host.owner),
        record.undoes ?? record.id,
      );
    }
    if (records.some(({ upgrade }) => upgrade)) await refuseOtherMajor(job, record);
    return putBackReplaced(job, record);
  });
}

async function refuseOtherMajor(job: LiveJob, { slots, at }: Found): Promise<void> {
  const slot = slots.find(({ name }) => name === "postgres");
  if (!slot) return;
  const [live, kept] = (await runOnFolders(job, [["major", slot.live, slot.replaced]])).split("\n");
  if (live === kept || kept === "none") return;
  const { id } = job.host.owner;
  throw new Failure(
    `The data from before ${at} is of Postgres ${kept}, which ${id} no longer runs. First go back to that version, with the "firsthop db upgrade ${id} --undo" that "firsthop status ${id}" shows.`,
  );
}

/** From here on the replaced data does not expire. */
export async function claimReplaced({ host }: LiveJob, { id, stage }: Found): Promise<void> {
  if (await setStage(host.runtime.docker, host.owner, id, "claimed", stage === "starting" ? stage : "kept"))
    return;
  throw new Failure(
    "The replaced data has just been deleted, since it had expired or the disk was nearly full.",
  );
}

async function putBackReplaced(job: LiveJob, record: Found): Promise<string[]> {
  const { owner, runtime } = job.host;
  const slots = record.slots.map((slot): Slot => {
    const replaced = isCopied(slot)
      ? { ...slot.replaced, volume: recordVolume(owner, job.id) }
      : { ...slot.replaced, path: `.replaced-${job.id}` };
    return { ...slot, incoming: slot.replaced, replaced };
  });
  for (const { name, live } of slots) {
    if (!(await unlessMissing(runtime.docker.getVolume(live.volume).inspect())))
      throw new Failure(
        `${name} is no longer on the host. Put it back in the description, deploy, and undo again.`,
      );
  }
  await checkRoomToSwap(job, slots);
  await claimReplaced(job, record);
  const title = `the data from before ${record.at}`;
  return replaceData(job, { title, slots, undoes: record, series: record.before.series });
}

/** Starts an app that awaits a restore, without one. Returns what is wrong with it. */
export function startWithoutRestore(host: Host): Promise<string[]> {
  return withLiveJob(host, async (job, records) => {
    const unfinished = records.find(isUnfinished);
    if (unfinished) throw new Failure(wayOnOrBack(host.owner, unfinished));
    const unit = await servingUnit(host);
    const mask = await logMasker(host);
    if (unit)
      await job.target
        .migrate(await host.runtime.blueprint(unit))
        .catch((error) => Promise.reject(new Failure(mask(reasonOf(error)))));
    return (await startApp(host, await releaseUnits(host), () => acceptData(job))).map(mask);
  });
}

/** Deletes what a finished restore replaced. */
export function discard(host: Host, record: Found): Promise<void> {
  const { docker } = host.runtime;
  return withLock(docker, host, "restore", async () => {
    const current = chooseRecord(host, await readRecords(docker, host.owner), record.id);
    if (isUnfinished(current)) throw new Failure("A restore has been cut short since. Nothing was deleted.");
    await removeRecord(docker, host.owner, current);
  });
}

function withLiveJob<T>(host: Host, act: (job: LiveJob, records: Found[]) => Promise<T>): Promise<T> {
  const { docker } = host.runtime;
  return withLock(docker, host, "restore", async (lock) => {
    const unfinished = (await readRecords(docker, host.owner)).find(isUnfinished);
    if (unfinished) refuseUpgrade(host, unfinished);
    return asLiveJob(host, lock, act);
  });
}

/** For the holder of the lock. Scheduled backups wait meanwhile. */
export function asLiveJob<T>(
  host: Host,
  lock: Lock,
  act: (job: LiveJob, records: Found[]) => Promise<T>,
): Promise<T> {
  const { docker } = host.runtime;
  return whileBackupsWait(docker, { ...host, lockId: lock.id }, async (onBackupState) => {
    await ensureImage(docker, host.toolsImage);
    const job = { id: newRestoreId(), host, lock, target: liveTarget(host, lock), onBackupState };
    try {
      return await act(job, await readRecords(docker, host.owner));
    } finally {
      await tidy(job).catch((error) => console.error(`Warning: ${reasonOf(error)}`));
    }
  });
}

async function tidy(job: LiveJob): Promise<void> {
  const { owner, runtime } = job.host;
  const records = await readRecords(runtime.docker, owner);
  // An upgrade that was cut short at this stage goes on with the cluster that it has loaded.
  if (!records.some(({ upgrade, stage }) => upgrade && stage === "replacing")) await discardLoaded(job);
  if (records.some(isUnfinished)) return;
  for (const { id } of records.filter(({ stage }) => stage === "claimed"))
    await setStage(runtime.docker, owner, id, "kept");
  // The newest stays, so that a plain --undo does not reach past it to an older restore's data.
  for (const record of records.slice(1).filter(({ stage }) => stage === "expired"))
    await removeRecord(runtime.docker, owner, record);
}
