/** What the scheduled backups' records say of them. */
import { EXPLAINED } from "../../stacks/backups/state.ts";
import { MINUTE_MS, minuteOf, nextTicks } from "../../stacks/schedules/timetable.ts";
import type { BackupRecords } from "../host/backups/records.ts";
import type { Run } from "../schedules/records.ts";
import { localTime, roughly, size } from "../terminal/text.ts";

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
}

const iso = (seconds: number) => new Date(seconds * 1000).toISOString();
const at = (time: string) => localTime(Date.parse(time), "UTC");

export function backupStatus(records: BackupRecords): BackupStatus {
  const { now, good, due, running, last, serving, through = 0, problem, notes } = records;
  const [next] = serving ? nextTicks(serving.timetable, Math.max(minuteOf(now * 1000), through), 1) : [];
  // One that was stopped while it tidied up has made its backup.
  const hasFailed = last && last.outcome !== "succeeded" && !(good && good.ended >= last.started);
  return {
    lastGood: good
      ? {
          startedAt: iso(good.started),
          ageSeconds: now - good.started,
          seconds: good.ended - good.started,
          bytes: good.bytes,
          uploadedBytes: good.uploaded,
        }
      : null,
    dueAt: due ? iso(due) : null,
    isOverdue: due !== undefined && now > due,
    runningSince: running ? iso(running.started) : null,
    next: next ? iso((next * MINUTE_MS) / 1000) : null,
    failure: hasFailed ? whyItFailed(last, problem) : null,
    warnings: notes,
  };
}

export function whyItFailed(
  { outcome, exitCode }: Pick<Run, "outcome" | "exitCode">,
  problem: string,
): string {
  if (outcome === "timed out") return "It ran past backups.timeout, and was stopped.";
  if (outcome === "was cut short") return "Its container was stopped, or died.";
  if (exitCode === EXPLAINED && problem) return problem;
  return `It ended with exit code ${exitCode}${exitCode === 137 ? ", perhaps for lack of backups.memoryMb" : ""}.`;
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

export function describeBackups({ lastGood, runningSince, next, warnings }: BackupStatus): string[] {
  const facts = [
    lastGood
      ? `last good ${at(lastGood.startedAt)} (${roughly(lastGood.ageSeconds * 1000)} ago), ${size(lastGood.bytes)} in ${roughly(lastGood.seconds * 1000)}, ${size(lastGood.uploadedBytes)} uploaded`
      : "none from this host yet",
    runningSince && `running since ${at(runningSince)}`,
    next && `next ${at(next)}`,
  ];
  return [`Backups (UTC): ${facts.filter(Boolean).join("; ")}`, ...warnings];
}
