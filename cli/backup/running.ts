import type Docker from "dockerode";
import { unlessStatus } from "../host/engine/connect.ts";
import { listContainers, nameOf } from "../host/engine/containers.ts";
import type { Host } from "../host/host.ts";
import { Failure } from "../terminal/failure.ts";
import { kindHolding, type Part } from "./manifest.ts";

/** The container that holds a part. */
export async function holderOf(
  { docker, environment }: Host,
  part: Part,
  { mayBeDown = false } = {},
): Promise<Docker.Container> {
  const { role } = kindHolding(part);
  const [found] = await listContainers(docker, environment, (other) => other === role);
  if (!found)
    throw new Failure(
      `${environment.id} has no ${role} container on this engine. Run "cdktf deploy ${environment.id}" first.`,
    );
  if (found.State !== "running" && !mayBeDown)
    throw new Failure(
      `${nameOf(found)} is ${found.State}. Get it running, or leave ${part} out with --only.`,
    );
  return docker.getContainer(found.Id);
}

export const start = (container: Docker.Container) => container.start().catch(unlessStatus(304));
