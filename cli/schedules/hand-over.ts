/** A new release's schedulers run nothing until the switch names them, so a release that fails never runs a job. */

import { hash } from "node:crypto";
import type Docker from "dockerode";
import { minuteOf } from "../../agent/schedules/ticks.ts";
import type { Owner } from "../../stacks/names.ts";
import { FLUSH, SCHEDULES_DIRECTORY } from "../../stacks/schedules/scheduler.ts";
import { timetableOf, type When } from "../../stacks/schedules/timetable.ts";
import { readScript } from "../../stacks/scripts.ts";
import { BUSYBOX } from "../../stacks/steps.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { log } from "../terminal/log.ts";
import { listSchedulers } from "./schedulers.ts";

const HAND_OVER = [FLUSH, readScript("cli/schedules/hand-over.sh")].join("\n");

export async function handOverSchedules(
  docker: Docker,
  owner: Owner,
  units: readonly string[],
): Promise<void> {
  const all = await listSchedulers(docker, owner);
  const incoming = units.flatMap((unit) => all.find((each) => each.unit === unit) ?? []);
  const names = incoming.map(({ name }) => name);
  for (const scheduler of incoming) {
    const { Config } = await docker.getImage(scheduler.image).inspect();
    const SERVING = servingFile(scheduler, [Config.Entrypoint ?? []].flat(), minuteOf(Date.now()));
    const args = [BUSYBOX, SCHEDULES_DIRECTORY, scheduler.name, ...names];
    const command = [BUSYBOX, "sh", "-c", HAND_OVER, "hand-over", ...args];
    await execOrFail(scheduler.container, command, { user: "0:0", env: { SERVING } });
    log(`${scheduler.unit} runs the schedule ${scheduler.name}`);
  }
}

/** The timetable is made here and not at synth, where it would differ by the day and by the version of Node. */
export function servingFile(
  { hostname, cron, timeZone }: When & { readonly hostname: string },
  entrypoint: readonly string[],
  now: number,
): string {
  const mark = hash("sha256", `${cron} ${timeZone.toLowerCase()}`).slice(0, 12);
  const quoted = (word: string) => `$'${word.replace(/['\\]/g, "\\$&").replaceAll("\n", "\\n")}'`;
  const timetable = JSON.stringify(timetableOf({ cron, timeZone }, now));
  return `${[hostname, mark, timetable, entrypoint.map(quoted).join(" ")].join("\n")}\n`;
}
