/**
 * When a schedule is due, as plain numbers that need no time-zone data. Times are minutes since 1970.
 * The rule is here for the commands, and in last-tick.awk for the scheduler. A test holds both to the library.
 */
import { fieldsOf } from "./cron.ts";

export interface When {
  readonly cron: string;
  readonly timeZone: string;
}

type Values = readonly number[];

export type Timetable = readonly [
  minutes: Values,
  hours: Values,
  days: Values,
  months: Values,
  weekdays: Values,
  flags: readonly [isEitherDay: number, isFixedTime: number],
  /** When each of the zone's offsets begins. The first is 0. */
  changes: Values,
  offsets: Values,
];

export const MINUTE_MS = 60_000;
const DAY = 1440;
const YEAR = 366 * DAY;
const YEARS_AHEAD = 20;

export const minuteOf = (ms: number) => Math.floor(ms / MINUTE_MS);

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

/** The minutes at which it is due, later than `after` and up to `until`. */
export function* ticksOf(timetable: Timetable, after: number, until: number): Generator<number> {
  const [minutes, hours, days, months, weekdays, [isEitherDay, isFixedTime], changes, offsets] = timetable;
  const isItsHour = (local: number) => {
    const date = new Date(local * MINUTE_MS);
    const [day, weekday] = [days.includes(date.getUTCDate()), weekdays.includes(date.getUTCDay())];
    const isItsDay = isEitherDay ? day || weekday : day && weekday;
    return isItsDay && months.includes(date.getUTCMonth() + 1) && hours.includes(date.getUTCHours());
  };
  const matches = (local: number) => minutes.includes(local % 60) && isItsHour(local);

  for (let minute = after + 1; minute <= until; minute++) {
    const period = changes.findLastIndex((change) => change <= minute);
    const [offset = 0, earlier = offset] = [offsets[period], offsets[period - 1]];
    const [local, sinceChange] = [minute + offset, minute - (changes[period] ?? 0)];
    const isRepeat = isFixedTime && sinceChange < earlier - offset;
    const jumped = isFixedTime && sinceChange === 0 ? Math.max(0, offset - earlier) : 0;
    if (!isRepeat && Array.from({ length: jumped + 1 }, (_, back) => local - back).some(matches))
      yield minute;
    if (!isItsHour(local))
      minute = Math.min(minute + 59 - (local % 60), (changes[period + 1] ?? Infinity) - 1);
  }
}

/** The first few after `now`. A 29th of February can be eight years off. */
export function nextTicks(timetable: Timetable, now: number, count: number): number[] {
  const ticks = [];
  for (const tick of ticksOf(timetable, now, now + count * 8 * YEAR)) if (ticks.push(tick) === count) break;
  return ticks;
}

/** The most minutes from one tick to the next, in UTC. */
export function longestGap(cron: string): number {
  const [minutes, hours, ...calendar] = utcTimetable(cron);
  const widest = (ticks: Values) =>
    Math.max(0, ...ticks.slice(1).map((tick, index) => tick - (ticks[index] as number)));
  const times = hours.flatMap((hour) => minutes.map((minute) => 60 * hour + minute));
  const isDaily = cron.endsWith(" * * *");
  const betweenDays = isDaily ? DAY : widest([...ticksOf([[0], [0], ...calendar], 0, 8 * YEAR)]);
  return Math.max(widest(times), betweenDays - (Math.max(...times) - Math.min(...times)));
}
