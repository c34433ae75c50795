/** What the schedulers have written down. stacks/schedules/scheduler.ts has the format. */
import { existsSync, readdirSync } from "node:fs";
import { isHeld, readState } from "../backups/state.ts";
import { now } from "../clock.ts";
import type { Timetable } from "./ticks.ts";

export const OUTCOMES = ["succeeded", "failed", "timed out", "was cut short"] as const;
export type Outcome = (typeof OUTCOMES)[number];

export interface Run {
  /** Stands for the cron line and zone that it ran under. */
  readonly mark: string;
  /** The minute that it ran for. Any tick before that, and later than `after`, was missed. */
  readonly tick: number;
  readonly after: number;
  /** In seconds. */
  readonly started: number;
  /** Absent if its container died under it. */
  readonly ended?: number;
  readonly exitCode?: number;
  readonly outcome: Outcome;
}

export interface Records {
  /** The host's clock, in seconds. */
  readonly now: number;
  /** Absent until a deploy has switched to it. */
  readonly serving?: { readonly hostname: string; readonly mark: string; readonly timetable: Timetable };
  /** The minute up to which the serving timetable's ticks are dealt with. */
  readonly through?: number;
  readonly running?: Run;
  readonly last?: Run;
}

/** From a mounted volume. The commands have none, and get the same lines from cli/schedules/read-records.sh. */
export function readRecords(folder: string): Records {
  const locks = () =>
    (existsSync(folder) ? readdirSync(folder) : []).filter((name) => name.startsWith("lock."));
  const isLocked = () => locks().some((name) => isHeld(`${folder}/${name}`));
  const wasLocked = isLocked();
  const [hostname, mark, timetable] = readState(`${folder}.serving`).split("\n");
  const progress = ["through", "running", "last"].map((name) => readState(`${folder}/${name}`));
  const lock = wasLocked || isLocked() ? "held" : "free";
  return parseRecords([now(), hostname, mark, timetable, ...progress, lock].join("\n"));
}

export function parseRecords(text: string): Records {
  const [now, hostname, mark = "", timetable, progress = "", running, last, lock] = text.split("\n");
  const [knownMark, through] = progress.split(" ");
  const [begun, finished] = [parseRun(running), parseRun(last)];
  const isGoing = lock === "held" && begun?.ended === undefined && begun?.started !== finished?.started;
  return {
    now: Number(now),
    serving: hostname && timetable ? { hostname, mark, timetable: JSON.parse(timetable) } : undefined,
    through: through && knownMark === mark ? Number(through) : undefined,
    running: isGoing ? begun : undefined,
    last: isGoing || begun?.started === finished?.started ? finished : (begun ?? finished),
  };
}

function parseRun(line = ""): Run | undefined {
  const [, mark, after, tick, started, ended, exitCode, outcome = "was cut short"] =
    /^(\w+) (\d+) (\d+) (\d+)(?: (\d+) (\d+) (.+))?$/.exec(line) ?? [];
  if (!mark) return undefined;
  return {
    ...{
      mark,
      after: Number(after),
      tick: Number(tick),
      started: Number(started),
      outcome: outcome as Outcome,
    },
    ...(ended && { ended: Number(ended), exitCode: Number(exitCode) }),
  };
}
