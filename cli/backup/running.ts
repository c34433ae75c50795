import type Docker from "dockerode";
import { hasStatus } from "../host/engine/connect.ts";
import { listContainers, nameOf } from "../host/engine/containers.ts";
import type { Host } from "../host/host.ts";
import { Failure } from "../terminal/failure.ts";
import type { Part } from "./manifest.ts";

const ROLES = { valkey: "valkey", postgres: "postgres", certificates: "edge" } as const;

/** The container that holds a part. */
export async function holderOf(
  { docker, environment }: Host,
  part: Part,
  { mayBeDown = false } = {},
): Promise<Docker.Container> {
  const [found] = await listContainers(docker, environment, ROLES[part]);
  if (!found)
    throw new Failure(
      `${environment.id} has no ${ROLES[part]} container on this engine. Run "cdktf deploy ${environment.id}" first.`,
    );
  if (found.State !== "running" && !mayBeDown)
    throw new Failure(
      `${nameOf(found)} is ${found.State}. Get it running, or leave ${part} out with --only.`,
    );
  return docker.getContainer(found.Id);
}

const unlessAlreadySo = (error: unknown) => (hasStatus(error, 304) ? undefined : Promise.reject(error));

export const stop = (container: Docker.Container) => container.stop().catch(unlessAlreadySo);
export const start = (container: Docker.Container) => container.start().catch(unlessAlreadySo);
