import type Docker from "dockerode";
import type { Part } from "../../agent/backups/format.ts";
import { HOLDERS } from "../../stacks/backups/contents.ts";
import { listContainers, nameOf } from "../host/engine/containers.ts";
import type { Host } from "../host/host.ts";
import { unitCalled } from "../host/locate.ts";

import { Failure } from "../terminal/failure.ts";

function notDeployed({ environment: { id } }: Host, part: Part): Failure {
  return new Failure(
    `${id} has no ${HOLDERS[part].role} container on this engine. Run "firsthop deploy ${id}" first.`,
  );
}

/** The name of what holds a part, running or not. */
export async function unitHolding(host: Host, part: Part): Promise<string> {
  const unit = await unitCalled(host, HOLDERS[part].role);
  if (!unit) throw notDeployed(host, part);
  return unit.name;
}

/** The running container that holds a part. */
export async function holderOf(host: Host, part: Part): Promise<Docker.Container> {
  const { role } = HOLDERS[part];
  const [found] = await listContainers(host.docker, host.environment, (other) => other === role);
  if (!found) throw notDeployed(host, part);
  if (found.State !== "running")
    throw new Failure(
      `${nameOf(found)} is ${found.State}. Get it running, or leave ${part} out with --only.`,
    );
  return host.docker.getContainer(found.Id);
}

export async function runningHolder(host: Host, part: Part): Promise<Docker.Container | undefined> {
  const all = await listContainers(host.docker, host.environment, (role) => role === HOLDERS[part].role);
  const found = all.find(({ State }) => State === "running");
  return found && host.docker.getContainer(found.Id);
}
