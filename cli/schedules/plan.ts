/** When each schedule will run. Each line is Markdown. */

import { MINUTE_MS, minuteOf, nextTicks } from "../../agent/schedules/ticks.ts";
import { localTime } from "../../agent/text.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { timetableOf } from "../../stacks/schedules/timetable.ts";
import { code } from "../review/plan/markdown.ts";

const SHOWN = 3;

export function nextRuns({ schedules }: Environment, nowMs: number): string[] {
  const now = minuteOf(nowMs);
  return Object.entries(schedules).map(([name, schedule]) => {
    const { cron, timeZone } = schedule;
    const ticks = nextTicks(timetableOf(schedule, now), now, SHOWN);
    const times = ticks.map((tick) => localTime(tick * MINUTE_MS, timeZone));
    return `${code(name)} (${code(cron)}, ${timeZone}): ${times.join(", then ")}`;
  });
}
