import { z } from "zod";
import { command, cpus, duration, megabytes, type Section } from "../description/values.ts";
import { cronFault, normalCron } from "./cron.ts";

export const cron = z
  .string()
  .overwrite(normalCron)
  .superRefine((line, context) => {
    const fault = cronFault(line);
    if (fault) context.addIssue(fault);
  });

/** Node also takes offsets and such names as "IST", which stands for three zones. */
function isTimeZone(timeZone: string): boolean {
  try {
    return (
      /^(utc|gmt|[a-z]+\/.+)$/i.test(timeZone) && Boolean(new Intl.DateTimeFormat("en-US", { timeZone }))
    );
  } catch {
    return false;
  }
}

const timeZone = z
  .string()
  .trim()
  .refine(isTimeZone, 'is not a time zone. Name one like "Europe/Lisbon", or "UTC".');

export class ScheduleSettings {
  /** [When it runs](workers.md#when-it-runs): minute, hour, day of the month, month and weekday, or a macro such as `"@daily"`. */
  cron = cron;
  /** Whose clocks `cron` goes by, such as `"Europe/Lisbon"`. @default "UTC" */
  timeZone = timeZone.default("UTC");
  /** What it runs, in the app's image. */
  command = command;
  /** For a run to end. Then all of its processes are stopped. @default "1h" */
  timeout = duration("1h");
  /** For a run to end [when it has to be stopped](workers.md#schedules-and-releases), as for a restore. @default "1m" */
  drainTimeout = duration("1m");
  /** With no swap. @default 256 */
  memoryMb = megabytes.default(256);
  /** How many processors' time a run may take, such as 0.5. @default no limit */
  cpus = cpus;
}

export type Schedule = z.output<Section<ScheduleSettings>>;
