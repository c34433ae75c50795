import { howItEnded } from "../../agent/schedules/status.ts";
import type { Host } from "../host/host.ts";
import { Failure } from "../terminal/failure.ts";
import { type OutputOptions, report } from "../terminal/report.ts";
import { printable } from "../terminal/text.ts";
import { readSchedules } from "./records.ts";
import { requestRun } from "./request.ts";

const KEPT_LINES = 1000;

export async function runSchedule(host: Host, typed: string, options: OutputOptions): Promise<void> {
  const { scheduler, records } = await findSchedule(host, typed);
  const { name } = scheduler;
  const output: string[] = [];
  const result = await requestRun(host, scheduler, records.now, (text) => {
    if (!options.json) console.log(printable(text));
    else if (output.push(text) > KEPT_LINES) output.shift();
  });
  const found = result.outcome !== "succeeded";
  const text = `${name} ${howItEnded(name, result)} (${result.seconds} s).`;
  report(options, { data: { schedule: name, ...result, output: output.join("\n") }, text, found });
}

async function findSchedule(host: Host, typed: string) {
  const { id, schedules } = host.environment;
  const all = await readSchedules(host);
  const wanted = typed.trim().toLowerCase();
  const found = [wanted, wanted.replace(/^schedule-/, "")].flatMap((name) =>
    all.filter(({ scheduler }) => scheduler.name === name),
  )[0];
  if (found?.scheduler.isRunning) return found;
  if (found)
    throw new Failure(`${found.scheduler.unit} is not running. Run "firsthop drift ${id} --repair".`);
  if (Object.hasOwn(schedules, wanted))
    throw new Failure(`The schedule ${wanted} is not on the host. Run "firsthop deploy ${id}" first.`);
  const names = all.map(({ scheduler }) => scheduler.name);
  const choices = names.length > 0 ? `Use one of: ${names.join(", ")}.` : "Add it to schedules, and deploy.";
  throw new Failure(`${id} has no schedule ${JSON.stringify(typed)}. ${choices}`);
}
