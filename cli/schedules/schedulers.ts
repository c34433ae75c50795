/** The containers that run an environment's schedules. */
import type Docker from "dockerode";
import type { Owner } from "../../stacks/names.ts";
import { SCHEDULE_VARIABLES, scheduleKind } from "../../stacks/schedules/component.ts";
import type { When } from "../../stacks/schedules/timetable.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import { listContainers, nameOf } from "../host/engine/containers.ts";
import { envOf } from "../host/replica.ts";
import { SERVICE_NAME_LABEL } from "../host/swarm/api.ts";

export interface Scheduler extends When {
  /** The schedule's. */
  readonly name: string;
  /** Its container's name, or on a swarm its service's. */
  readonly unit: string;
  readonly hostname: string;
  readonly image: string;
  /** In seconds. Its log goes back no further. */
  readonly created: number;
  readonly isRunning: boolean;
  readonly container: Docker.Container;
}

/** Newest first. On a swarm they are all on the manager, with the data. */
export async function listSchedulers(docker: Docker, owner: Owner): Promise<Scheduler[]> {
  const listed = await listContainers(docker, owner, (role) => role === scheduleKind.role);
  const found = listed.map(async (each) => {
    const container = docker.getContainer(each.Id);
    const details = await unlessMissing(container.inspect());
    if (!details) return [];
    const variable = (key: keyof typeof SCHEDULE_VARIABLES) => envOf(details)[SCHEDULE_VARIABLES[key]] ?? "";
    return {
      ...{ name: variable("name"), cron: variable("cron"), timeZone: variable("timeZone") },
      unit: each.Labels[SERVICE_NAME_LABEL] ?? nameOf(each),
      hostname: details.Config.Hostname,
      image: details.Image,
      created: each.Created,
      isRunning: details.State.Status === "running",
      container,
    };
  });
  return (await Promise.all(found)).flat();
}
