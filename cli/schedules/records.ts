/** Reads what the schedulers have written down. stacks/schedules/scheduler.ts has the format. */

import { parseRecords, type Records } from "../../agent/schedules/records.ts";
import { dockerName, type Mount } from "../../stacks/names.ts";
import { SCHEDULES_MOUNT } from "../../stacks/schedules/component.ts";
import { IS_HELD, SCHEDULES_DIRECTORY } from "../../stacks/schedules/scheduler.ts";
import { readScript } from "../../stacks/scripts.ts";
import { BUSYBOX } from "../../stacks/steps.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { runTaskOrFail } from "../host/engine/task.ts";
import type { Host } from "../host/host.ts";
import { listSchedulers, type Scheduler } from "./schedulers.ts";

export const READ_RECORDS = [IS_HELD, readScript("cli/schedules/read-records.sh")].join("\n");

/** Each schedule on the host, with the scheduler that serves it, or failing that its newest. */
export async function readSchedules(host: Host): Promise<{ scheduler: Scheduler; records: Records }[]> {
  const all = await listSchedulers(host.runtime.docker, host.owner);
  const newest = all.filter((each) => each === all.find(({ name }) => name === each.name));
  const found = [];
  for (const fallback of newest.sort((a, b) => a.name.localeCompare(b.name))) {
    const records = await readRecords(host, fallback);
    const scheduler = all.find(({ hostname }) => hostname === records.serving?.hostname) ?? fallback;
    // `logs` also reads a scheduler that was left to finish its job.
    const created = Math.min(
      ...all.filter(({ name }) => name === scheduler.name).map((each) => each.created),
    );
    found.push({ scheduler: { ...scheduler, created }, records });
  }
  return found;
}

async function readRecords(host: Host, scheduler: Scheduler): Promise<Records> {
  const path = `${SCHEDULES_DIRECTORY}/${scheduler.name}`;
  return parseRecords(await readVolume(host, scheduler, SCHEDULES_MOUNT, READ_RECORDS, path));
}

/** Runs a script in a scheduler, or beside its volume if it is down. The script's arguments are busybox and `path`. */
export function readVolume(
  host: Host,
  { isRunning, container }: Pick<Scheduler, "isRunning" | "container">,
  mount: Mount,
  script: string,
  path: string,
): Promise<string> {
  const read = (busybox: string) => [busybox, "sh", "-c", script, "read", busybox, path];
  const mounts = [{ ...mount, volume: dockerName(host.owner, mount.volume), readOnly: true }];
  const fromOutside = () =>
    runTaskOrFail(host.runtime.docker, host, { command: read("/bin/busybox"), mounts });
  return isRunning ? execOrFail(container, read(BUSYBOX)).catch(fromOutside) : fromOutside();
}
