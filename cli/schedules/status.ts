/** What a schedule's records say of it. */
import { MINUTE_MS, minuteOf, nextTicks, ticksOf } from "../../stacks/schedules/timetable.ts";
import type { RunStatus, ScheduleStatus } from "../inspect/status/types.ts";
import { localTime, roughly } from "../terminal/text.ts";
import type { Records, Run } from "./records.ts";
import type { Scheduler } from "./schedulers.ts";

/** A year of minutes. A clock that was set wrong must not make this count for ever. */
const LONGEST_GAP = 527_040;

const iso = (ms: number) => new Date(ms).toISOString();

export function scheduleStatus(
  { name, cron, timeZone, hostname, created }: Omit<Scheduler, "container">,
  { now, serving, through, running, last }: Records,
): ScheduleStatus {
  const minute = minuteOf(now * 1000);
  const between = (after: number, until: number) =>
    serving ? [...ticksOf(serving.timetable, Math.max(after, until - LONGEST_GAP), until)] : [];
  const ofThisTimetable = (run?: Run) => (run?.mark === serving?.mark ? run : undefined);
  const [latest, ended] = [ofThisTimetable(running ?? last), ofThisTimetable(last)];
  const missed = [
    ...(latest ? between(latest.after, latest.tick - 1) : []),
    // A tick has its own minute to start in.
    ...(through === undefined || running ? [] : between(through, minute - 1)),
  ];
  const skipped = ended?.ended
    ? between(minuteOf(ended.started * 1000), minuteOf(ended.ended * 1000) - 1)
    : [];
  const [next] = serving ? nextTicks(serving.timetable, Math.max(minute, through ?? 0), 1) : [];
  return {
    ...{ name, cron, timeZone },
    isServing: serving?.hostname === hostname,
    runningSince: running ? iso(running.started * 1000) : null,
    last: last ? { ...runStatus(last), skipped: skipped.length, isInLog: last.started > created } : null,
    missed: missed.length,
    lastMissed: missed.length > 0 ? iso((missed.at(-1) as number) * MINUTE_MS) : null,
    next: next ? iso(next * MINUTE_MS) : null,
  };
}

function runStatus({ outcome, started, ended, exitCode }: Run) {
  const seconds = ended === undefined ? null : Math.max(0, ended - started);
  return { outcome, startedAt: iso(started * 1000), seconds, exitCode: exitCode ?? null };
}

export function* scheduleProblems(id: string, schedule: ScheduleStatus): Generator<string> {
  const { name, timeZone, isServing, last, missed, lastMissed } = schedule;
  if (!isServing)
    yield `The schedule ${name} runs nothing, as no deploy has switched to its container. Deploy again.`;
  if (last && last.outcome !== "succeeded") {
    const log = last.isInLog ? `"firsthop logs ${id} schedule-${name}" has its output, and ` : "";
    yield `The last run of the schedule ${name} ${howItEnded(name, last)}. ${log}"firsthop run ${id} ${name}" tries again.`;
  }
  if (lastMissed) {
    const runs = missed > 1 ? `${missed} runs, the last` : "its run";
    yield `The schedule ${name} missed ${runs} on ${localTime(Date.parse(lastMissed), timeZone)} (${timeZone}).`;
  }
}

export function howItEnded(
  name: string,
  { outcome, exitCode }: Pick<RunStatus, "outcome" | "exitCode">,
): string {
  const setting = `schedules.${name}`;
  return {
    succeeded: "succeeded",
    failed: `failed with exit code ${exitCode}${exitCode === 137 ? `, perhaps for lack of ${setting}.memoryMb` : ""}`,
    "timed out": `ran past ${setting}.timeout, and was stopped`,
    "was cut short":
      exitCode === null
        ? "was cut short, as its container died"
        : `was cut short, as its container was stopped and ${setting}.drainTimeout ran out`,
  }[outcome];
}

export function describeSchedule({ name, timeZone, runningSince, last, next }: ScheduleStatus): string {
  const at = (time: string) => localTime(Date.parse(time), timeZone);
  const took = last?.seconds == null ? "" : ` after ${roughly(last.seconds * 1000)}`;
  const facts = [
    runningSince && `running since ${at(runningSince)}`,
    last ? `last run ${at(last.startedAt)}, ${last.outcome}${took}` : !runningSince && "no run yet",
    last?.skipped && `${last.skipped} skipped while that was going`,
    next && `next ${at(next)}`,
  ];
  return `Schedule ${name} (${timeZone}): ${facts.filter(Boolean).join("; ")}`;
}
