import { command, text } from "./values.ts";

export class ScheduleSettings {
  /** When it runs, as five cron fields. */
  cron = text;
  /** What it runs, in the app's image. */
  command = command;
}
