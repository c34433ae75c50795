/** Which snapshots may go. restic's own policy would judge each of a backup's snapshots apart from the others. */
import type { Keep } from "../config.ts";
import { backupsIn, runOf, type Snapshot, type StoredBackup, snapshotIds, tagOf } from "./catalog.ts";
import { MANIFEST_FILE, TAGS } from "./format.ts";

const DAY_MS = 86_400_000;
/** Another host of the series may still be writing a run that is younger. */
const ABANDONED_AFTER_MS = 2 * DAY_MS;

/** What two backups share if they are of one period. */
const PERIODS: Record<keyof Keep, (time: string, index: number) => unknown> = {
  last: (_, index) => index,
  hourly: (time) => time.slice(0, 13),
  daily: (time) => time.slice(0, 10),
  // 1970 began on a Thursday, and weeks begin on Monday.
  weekly: (time) => Math.floor((Date.parse(time) / DAY_MS + 3) / 7),
  monthly: (time) => time.slice(0, 7),
};

/** As restic does: the last of each of so many periods, and the oldest of all while a rule has periods to spare. */
export function backupsToKeep(newestFirst: readonly StoredBackup[], keep: Keep): StoredBackup[] {
  const kept = Object.entries(PERIODS).flatMap(([rule, periodOf]) => {
    const periods = [...Map.groupBy(newestFirst, ({ endedAt }, index) => periodOf(endedAt, index)).values()];
    return [...periods.map(([last]) => last), newestFirst.at(-1)].slice(0, keep[rule as keyof Keep]);
  });
  return newestFirst.filter((backup) => kept.includes(backup));
}

/** Of one series' snapshots, those that no kept backup needs. `hostId` is the host that asks, whose runs have all ended. */
export function unwantedSnapshots(snapshots: readonly Snapshot[], keep: Keep, hostId?: string): string[] {
  const needed = new Set(backupsToKeep(backupsIn(snapshots), keep).flatMap(snapshotIds));
  const finished = new Set(snapshots.filter(({ paths }) => paths[0] === `/${MANIFEST_FILE}`).map(runOf));
  const mayBeRunning = (snapshot: Snapshot) => {
    const [started, host] = tagOf(snapshot, TAGS.run).split("-");
    const isOld = Number(started) * 1000 < Date.now() - ABANDONED_AFTER_MS;
    return !finished.has(runOf(snapshot)) && host !== hostId && !isOld;
  };
  return snapshots.filter((each) => !needed.has(each.id) && !mayBeRunning(each)).map(({ id }) => id);
}
