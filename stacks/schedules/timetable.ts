/** Turns a cron line and a time zone into the numbers that agent/schedules/ticks.ts reads. */
import { DAY, MINUTE_MS, type Timetable, ticksOf, type Values, YEAR } from "../../agent/schedules/ticks.ts";
import { fieldsOf } from "./cron.ts";

export interface When {
  readonly cron: string;
  readonly timeZone: string;
}

const YEARS_AHEAD = 20;

/** With the zone's changes of clocks from a year before `now` to twenty after, as this Node knows them. */
export function timetableOf({ cron, timeZone }: When, now: number): Timetable {
  const offsetAt = offsetsIn(timeZone);
  const [changes, offsets] = [[0], [offsetAt(now - YEAR)]];
  for (let day = now - YEAR; day < now + YEARS_AHEAD * YEAR; day += 3 * DAY) {
    let [before, after] = [day, day + 3 * DAY];
    if (offsetAt(after) === offsets.at(-1)) continue;
    while (after - before > 1) {
      const middle = Math.floor((before + after) / 2);
      if (offsetAt(middle) === offsets.at(-1)) before = middle;
      else after = middle;
    }
    changes.push(after);
    offsets.push(offsetAt(after));
  }
  return withOffsets(cron, changes, offsets);
}

/** The same on any day and any machine, so a stack can hold it. */
export const utcTimetable = (cron: string) => withOffsets(cron, [0], [0]);

function withOffsets(cron: string, changes: Values, offsets: Values): Timetable {
  const { minutes, hours, days, months, weekdays, isEitherDay, isFixedTime } = fieldsOf(cron);
  return [
    minutes,
    hours,
    days,
    months,
    weekdays,
    [Number(isEitherDay), Number(isFixedTime)],
    changes,
    offsets,
  ];
}

function offsetsIn(timeZone: string): (minute: number) => number {
  const { format } = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  return (minute) => {
    const [, sign = "", hours = 0, minutes = 0] =
      /([+-])(\d\d):(\d\d)/.exec(format(minute * MINUTE_MS)) ?? [];
    return Number(`${sign}${Number(hours) * 60 + Number(minutes)}`);
  };
}

/** The most minutes from one tick to the next, in UTC, up to eight years. */
export function longestGap(cron: string): number {
  const [minutes, hours, ...calendar] = utcTimetable(cron);
  const widest = (ticks: Values) =>
    Math.max(0, ...ticks.slice(1).map((tick, index) => tick - (ticks[index] as number)));
  const times = hours.flatMap((hour) => minutes.map((minute) => 60 * hour + minute));
  const isDaily = cron.endsWith(" * * *");
  const span = 8 * YEAR;
  const betweenDays = isDaily ? DAY : widest([...ticksOf([[0], [0], ...calendar], 0, span)]) || span;
  return Math.max(widest(times), betweenDays - (Math.max(...times) - Math.min(...times)));
}
