/** The backups' report, judged and put in words. */
import { localTime, roughly, size } from "../text.ts";
import { describeWal, type WalStatus, walStatus } from "../wal/status.ts";
import type { Report } from "./report.ts";

export interface BackupStatus {
  readonly lastGood: {
    readonly startedAt: string;
    readonly ageSeconds: number;
    readonly seconds: number;
    readonly bytes: number;
    readonly uploadedBytes: number;
  } | null;
  /** When the next good one has to have ended. */
  readonly dueAt: string | null;
  readonly isOverdue: boolean;
  readonly runningSince: string | null;
  readonly next: string | null;
  /** Why the last run made no backup, if it made none. */
  readonly failure: string | null;
  readonly warnings: readonly string[];
  readonly pointInTime?: WalStatus | undefined;
}

const iso = (seconds: number) => new Date(seconds * 1000).toISOString();
const at = (time: string) => localTime(Date.parse(time), "UTC");

export function backupStatus(report: Report, now: number): BackupStatus {
  const { lastGood, due, runningSince, next, failure = null, warnings, wal } = report;
  return {
    lastGood: lastGood
      ? {
          startedAt: iso(lastGood.started),
          ageSeconds: now - lastGood.started,
          seconds: lastGood.ended - lastGood.started,
          bytes: lastGood.bytes,
          uploadedBytes: lastGood.uploaded,
        }
      : null,
    dueAt: due ? iso(due) : null,
    isOverdue: due !== undefined && now > due,
    runningSince: runningSince ? iso(runningSince) : null,
    next: next ? iso(next) : null,
    failure,
    warnings,
    pointInTime: wal && walStatus(wal, now * 1000),
  };
}

export function* backupProblems(
  id: string,
  { lastGood, isOverdue, failure }: BackupStatus,
): Generator<string> {
  const now = `"firsthop backup ${id} --to-repository" takes one now.`;
  if (isOverdue) {
    const last = lastGood
      ? `the last good one is ${roughly(lastGood.ageSeconds * 1000)} old`
      : "this host has made none";
    yield `A backup is overdue: ${last}.${failure ? "" : ` ${now}`}`;
  }
  if (failure)
    yield `The last backup failed. ${failure}${failure.includes("--to-repository") ? "" : ` ${now}`}`;
}

export function describeBackups({
  lastGood,
  runningSince,
  next,
  warnings,
  pointInTime,
}: BackupStatus): string[] {
  const facts = [
    lastGood
      ? `last good ${at(lastGood.startedAt)} (${roughly(lastGood.ageSeconds * 1000)} ago), ${size(lastGood.bytes)} in ${roughly(lastGood.seconds * 1000)}, ${lastGood.uploadedBytes ? `${size(lastGood.uploadedBytes)} uploaded` : "on the host alone"}`
      : "none from this host yet",
    runningSince && `running since ${at(runningSince)}`,
    next && `next ${at(next)}`,
  ];
  return [
    `Backups (UTC): ${facts.filter(Boolean).join("; ")}`,
    ...warnings,
    ...(pointInTime ? describeWal(pointInTime) : []),
  ];
}
