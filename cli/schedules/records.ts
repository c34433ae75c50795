/** Reads what the schedulers have written down. stacks/schedules/scheduler.ts has the format. */

import { dockerName, type Mount } from "../../stacks/names.ts";
import { SCHEDULES_MOUNT } from "../../stacks/schedules/component.ts";
import { IS_HELD, type Outcome, SCHEDULES_DIRECTORY } from "../../stacks/schedules/scheduler.ts";
import type { Timetable } from "../../stacks/schedules/timetable.ts";
import { readScript } from "../../stacks/scripts.ts";
import { BUSYBOX } from "../../stacks/steps.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { runTaskOrFail } from "../host/engine/task.ts";
import type { Host } from "../host/host.ts";
import { listSchedulers, type Scheduler } from "./schedulers.ts";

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

export const READ_RECORDS = [IS_HELD, readScript("cli/schedules/read-records.sh")].join("\n");

/** Each schedule on the host, with the scheduler that serves it, or failing that its newest. */
export async function readSchedules(host: Host): Promise<{ scheduler: Scheduler; records: Records }[]> {
  const all = await listSchedulers(host.runtime.docker, host.owner);
  const newest = all.filter((each) => each === all.find(({ name }) => name === each.name));
  const found = [];
  for (const fallback of newest.sort((a, b) => a.name.localeCompare(b.name))) {
    const records = await readRecords(host, fallback);
    const scheduler = all.find(({ hostname }) => hostname === records.serving?.hostname) ?? fallback;
    found.push({ scheduler, records });
  }
  return found;
}

async function readRecords(host: Host, scheduler: Scheduler): Promise<Records> {
  const path = `${SCHEDULES_DIRECTORY}/${scheduler.name}`;
  return parseRecords(await readVolume(host, scheduler, SCHEDULES_MOUNT, READ_RECORDS, path));
}

/** Runs a script in a scheduler, or beside its volume if it is down. The script's arguments are busybox and `path`. */
export function readVolume(
  host: Host,
  { isRunning, container }: Pick<Scheduler, "isRunning" | "container">,
  mount: Mount,
  script: string,
  path: string,
): Promise<string> {
  const read = (busybox: string) => [busybox, "sh", "-c", script, "read", busybox, path];
  const mounts = [{ ...mount, volume: dockerName(host.owner, mount.volume), readOnly: true }];
  const fromOutside = () =>
    runTaskOrFail(host.runtime.docker, host, { command: read("/bin/busybox"), mounts });
  return isRunning ? execOrFail(container, read(BUSYBOX)).catch(fromOutside) : fromOutside();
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
