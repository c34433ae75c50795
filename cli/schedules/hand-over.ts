/** A new release's schedulers run nothing until the switch names them, so a release that fails never runs a job. */
import { hash } from "node:crypto";
import type Docker from "dockerode";
import type { Owner } from "../../stacks/names.ts";
import { SCHEDULES_DIRECTORY } from "../../stacks/schedules/scheduler.ts";
import { minuteOf, timetableOf, type When } from "../../stacks/schedules/timetable.ts";
import { BUSYBOX } from "../../stacks/steps.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { listSchedulers } from "./schedulers.ts";

/**
 * As root, which owns the volume. Each schedule's folder is open to any `app.user`. What is left of a schedule
 * that has gone is removed, so that it would come back as a new one.
 */
const HAND_OVER = `set -e; b=$0 name=$1; cd ${SCHEDULES_DIRECTORY}; umask 22
$b mkdir -p -m 777 "$name"
printf %s "$SERVING" >.draft; $b sync .draft; $b mv -f .draft "$name.serving"
for each in *; do
  case " $* " in *" \${each%.serving} "*) ;; *) $b rm -rf "$each" || : ;; esac
done
$b sync .`;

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
    const command = [BUSYBOX, "sh", "-c", HAND_OVER, BUSYBOX, scheduler.name, ...names];
    await execOrFail(scheduler.container, command, { user: "0:0", env: { SERVING } });
    console.log(`${scheduler.unit} runs the schedule ${scheduler.name}`);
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
