import { isDeepStrictEqual } from "node:util";
import { minuteOf, type Timetable, ticksOf } from "../../agent/schedules/ticks.ts";
import type { Problem } from "../description/problems.ts";
import type { Environment } from "../description/schema.ts";
import { fieldsOf } from "./cron.ts";
import { timetableOf, type When } from "./timetable.ts";

const LONGEST_CHANGE_MINUTES = 180;

/** To Vixie cron, a line names fixed times unless its minute or hour starts with a star. To croner, any step is a rhythm. */
export function* scheduleConflicts({ schedules }: Environment): Generator<Problem> {
  for (const [name, { cron, timeZone }] of Object.entries(schedules)) {
    const [minute = "", hour = "", ...calendar] = cron.split(" ");
    const { minutes, hours, isFixedTime } = fieldsOf(cron);
    if (isFixedTime || minute.startsWith("*") || hour.startsWith("*")) continue;
    const fixed = [minutes, hours, ...calendar].join(" ");
    if (runAlike({ cron, timeZone }, { cron: fixed, timeZone })) continue;
    const starred = [
      [withStar(minutes, 60), hour],
      [minute, withStar(hours, 24)],
    ].find((fields) => fields.every(Boolean));
    const rhythm = starred
      ? `or "${[...starred, ...calendar].join(" ")}" to follow the clock, which skips or repeats a run`
      : 'or set timeZone to "UTC" to keep the runs evenly apart';
    yield {
      path: `schedules.${name}.cron`,
      message: `"${cron}" is read in two ways when the clocks of ${timeZone} change. Write "${fixed}" to run once at each time, as Vixie cron does, ${rhythm}.`,
    };
  }
}

function runAlike(one: When, other: When): boolean {
  const now = minuteOf(Date.now());
  return isDeepStrictEqual(ticksAtChanges(timetableOf(one, now)), ticksAtChanges(timetableOf(other, now)));
}

function ticksAtChanges(timetable: Timetable): number[] {
  const changes = timetable[6].slice(1);
  return changes.flatMap((change) => [...ticksOf(timetable, change - 1, change + LONGEST_CHANGE_MINUTES)]);
}

/** The same values as a field that starts with a star, which always allows 0. */
function withStar(values: readonly number[], count: number): string | undefined {
  const [first, step = count] = values;
  if (first !== 0) return undefined;
  const isEven = values.length === Math.ceil(count / step) && values.every((value) => value % step === 0);
  return isEven ? `*/${step}` : [`*/${count}`, ...values.slice(1)].join(",");
}
