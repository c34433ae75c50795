/** A five-field cron line, as the values that each field allows. */
import { CronPattern } from "croner";

export interface Fields {
  readonly minutes: readonly number[];
  readonly hours: readonly number[];
  readonly days: readonly number[];
  readonly months: readonly number[];
  /** Sunday is 0. */
  readonly weekdays: readonly number[];
  /** With both days and weekdays given, either is enough. */
  readonly isEitherDay: boolean;
  /** It names times of day, so it runs once at each when the clocks change. Otherwise it keeps its rhythm. */
  readonly isFixedTime: boolean;
}

export const CRON_OPTIONS = { mode: "5-part", fixedTimeRule: "no-wildcard" } as const;

const LONGEST_MONTHS = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
const EXAMPLE = 'Write minute, hour, day of the month, month and weekday, as in "0 3 * * *".';

export function fieldsOf(cron: string): Fields {
  const pattern = new CronPattern(cron, undefined, CRON_OPTIONS);
  const allowed = (flags: number[], first = 0) => flags.flatMap((flag, index) => (flag ? first + index : []));
  return {
    minutes: allowed(pattern.minute),
    hours: allowed(pattern.hour),
    days: allowed(pattern.day, 1),
    months: allowed(pattern.month, 1),
    weekdays: allowed(pattern.dayOfWeek),
    isEitherDay: !pattern.starDOM && !pattern.starDOW,
    isFixedTime: pattern.isFixedTime,
  };
}

/** The cause and the fix, if the line cannot be used. Its fields are one space apart. */
export function cronFault(cron: string): string | undefined {
  if (cron.split(" ").length !== 5) return `does not have five fields. ${EXAMPLE}`;
  if (/[^\d*,/ -]/.test(cron.replace(/\b[a-z]{3}\b/gi, "")))
    return "has more than numbers, three-letter names, lists, ranges and steps. Leave out L, W, #, ? and the like.";
  try {
    const { days, months, isEitherDay } = fieldsOf(cron);
    const exists = months.some((month) => days.some((day) => day <= (LONGEST_MONTHS[month - 1] as number)));
    return exists || isEitherDay
      ? undefined
      : "would never run, as no such month has that day. Choose another.";
  } catch (error) {
    const reason = (error as Error).message.replace(/^CronPattern: (Syntax error, )?|\.$/g, "");
    return `is not a cron line (${reason}). ${EXAMPLE}`;
  }
}
