/**
 * When a schedule is due, from plain numbers that need no time-zone data. Times are minutes since 1970.
 * The rule is here for the agent and the commands, and in last-tick.awk for the scheduler. A test holds both to the library.
 */

export type Values = readonly number[];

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
export const DAY = 1440;
export const YEAR = 366 * DAY;

export const minuteOf = (ms: number) => Math.floor(ms / MINUTE_MS);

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

/** The first few after `now`. A 29th of February on a given weekday can be 40 years off. */
export function nextTicks(timetable: Timetable, now: number, count: number): number[] {
  const ticks = [];
  for (const tick of ticksOf(timetable, now, now + count * 40 * YEAR)) if (ticks.push(tick) === count) break;
  return ticks;
}
