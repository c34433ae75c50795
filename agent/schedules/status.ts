/** What a schedule's records say of it. */
import { localTime, roughly } from "../text.ts";
import type { Outcome, Records, Run } from "./records.ts";
import { MINUTE_MS, minuteOf, nextTicks, ticksOf } from "./ticks.ts";

export interface RunStatus {
  readonly outcome: Outcome;
  readonly startedAt: string;
  /** Both are null if its container died under it. */
  readonly seconds: number | null;
  readonly exitCode: number | null;
  /** The ticks that came and went while it ran. */
  readonly skipped: number;
  /** False if it ran in a container that has gone, and its output with it. */
  readonly isInLog: boolean;
}

export interface ScheduleStatus {
  readonly name: string;
  /** As deployed. */
  readonly cron: string;
  readonly timeZone: string;
  /** Whether a deploy has switched to a container of it that is still there. */
  readonly isServing: boolean;
  readonly runningSince: string | null;
  readonly last: RunStatus | null;
  /** The ticks that no scheduler was there for. */
  readonly missed: number;
  readonly lastMissed: string | null;
  readonly next: string | null;
}

/** A schedule, and the container that runs it. */
interface Deployed extends Pick<ScheduleStatus, "name" | "cron" | "timeZone"> {
  readonly hostname: string;
  /** In seconds. */
  readonly created: number;
}

/** A year of minutes. A clock that was set wrong must not make this count for ever. */
const LONGEST_GAP = 527_040;

const iso = (ms: number) => new Date(ms).toISOString();

export function scheduleStatus(
  { name, cron, timeZone, hostname, created }: Deployed,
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
