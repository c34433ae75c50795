/** A five-field cron line, as the values that each field allows. A line that Vixie cron would read otherwise is refused. */
import { CronPattern } from "croner";

export interface Fields {
  readonly minutes: readonly number[];
  readonly hours: readonly number[];
  readonly days: readonly number[];
  readonly months: readonly number[];
  /** Sunday is 0. */
  readonly weekdays: readonly number[];
  /** With both days and weekdays given, either is enough, unless a + leads the weekdays. */
  readonly isEitherDay: boolean;
  /** It names times of day, so it runs once at each when the clocks change. Otherwise it keeps its rhythm. */
  readonly isFixedTime: boolean;
}

export const CRON_OPTIONS = { mode: "5-part", fixedTimeRule: "no-wildcard" } as const;

const MACROS = new Map([
  ["@hourly", "0 * * * *"],
  ["@daily", "0 0 * * *"],
  ["@midnight", "0 0 * * *"],
  ["@weekly", "0 0 * * 0"],
  ["@monthly", "0 0 1 * *"],
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"],
]);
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
    isEitherDay: !pattern.starDOM && !pattern.starDOW && !pattern.useAndLogic,
    isFixedTime: pattern.isFixedTime,
  };
}

/** One space between fields, in capitals, and with a macro written out. */
export function normalCron(written: string): string {
  const line = written.trim().replace(/\s+/g, " ");
  return MACROS.get(line.toLowerCase()) ?? line.toUpperCase();
}

/** The cause and the fix, if a line from `normalCron` cannot be used. */
export function cronFault(cron: string): string | undefined {
  if (cron.startsWith("@"))
    return `names no times. Use one of ${[...MACROS.keys()].join(", ")}, or five fields, as in "0 3 * * *".`;
  if (cron.split(" ").length !== 5) return `does not have five fields. ${EXAMPLE}`;
  if (/[^\d*,/ -]/.test(cron.replace(/ \+(?=\S+$)/, " ").replace(/\b[a-z]{3}\b/gi, "")))
    return "has more than numbers, three-letter names, lists, ranges and steps. Leave out L, W, #, ? and the like.";
  let fields: Fields;
  try {
    fields = fieldsOf(cron);
  } catch (error) {
    const reason = (error as Error).message.replace(/^CronPattern: (Syntax error, )?|\.$/g, "");
    return `is not a cron line (${reason}). ${EXAMPLE}`;
  }
  return sundayFault(cron) ?? eitherDayFault(cron, fields) ?? missingDayFault(fields);
}

/** croner takes a SUN that ends a range for 7. In these two forms, Vixie cron and cronie take it for 0. */
function sundayFault(cron: string): string | undefined {
  if (!/\b0+-SUN|-SUN\//.test(cron)) return undefined;
  return 'has a range that ends in SUN, which is 0 to some crons and 7 to others. Write "0" for Sunday alone, or end the range with 7.';
}

/** Vixie cron needs both the day and the weekday if one of them starts with a star, even a star with a step. */
function eitherDayFault(cron: string, { days, weekdays, isEitherDay }: Fields): string | undefined {
  const [minute, hour, day = "", month, weekday = ""] = cron.split(" ");
  const hasStar = day.startsWith("*") || weekday.startsWith("*");
  const isEveryDay = days.length === 31 && weekdays.length === 7;
  if (!isEitherDay || !hasStar || isEveryDay) return undefined;
  const both = [minute, hour, day, month, `+${weekday}`].join(" ");
  const either = [minute, hour, day.replace(/^\*/, "1-31"), month, weekday.replace(/^\*/, "0-7")].join(" ");
  return `is read in two ways. Write "${both}" to run when both the day and the weekday match, as Vixie cron does, or "${either}" to run when either does.`;
}

function missingDayFault({ days, months, isEitherDay }: Fields): string | undefined {
  const exists = months.some((month) => days.some((day) => day <= (LONGEST_MONTHS[month - 1] as number)));
  return exists || isEitherDay
    ? undefined
    : "would never run, as no such month has that day. Choose another.";
}
