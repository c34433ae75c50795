/** What the containers that work on volumes of files have in common. */
import type Docker from "dockerode";
import { taskLabels } from "../../stacks/components/task.ts";
import { dockerName, labelsOf } from "../../stacks/names.ts";
import { unlessMissing } from "../host/engine/connect.ts";

import { ensureImage } from "../host/engine/images.ts";
import { type Task, withTask } from "../host/engine/task.ts";
import type { Host } from "../host/host.ts";

import type { Lock } from "../host/lock/lock.ts";
import { Failure } from "../terminal/failure.ts";

import type { Volume } from "./volume-scope.ts";

/** busybox keeps a record of each linked or copied file. */
const MEMORY_MB = 1024;

/** The engine would make a missing volume, and the backup would hold an empty one. */
export async function checkDeployed(host: Host, volumes: readonly Volume[]): Promise<void> {
  const { docker } = host.runtime;
  for (const volume of volumes) {
    if (!(await unlessMissing(docker.getVolume(dockerName(host.environment, volume.key)).inspect())))
      throw notDeployed(host, volume);
  }
  if (volumes.length > 0) await ensureImage(docker, host.toolsImage);
}

export function notDeployed({ environment: { id } }: Host, { setting }: Volume): Failure {
  return new Failure(
    `${setting} is in the description, and not on the host. Run "firsthop deploy ${id}" first, or leave it out with --only.`,
  );
}

/** The volumes on the engine that belong to the environment and have this role. */
export async function volumesWithRole({ runtime, environment }: Host, role: string): Promise<string[]> {
  const label = Object.entries(labelsOf(environment, role)).map((pair) => pair.join("="));
  const { Volumes } = await runtime.docker.listVolumes({ filters: { label } });
  return (Volumes ?? []).map(({ Name }) => Name);
}

export async function createVolume({ runtime, environment }: Host, name: string): Promise<void> {
  await runtime.docker.createVolume({ Name: name, Labels: taskLabels(environment) });
}

/** Gives `act` a container that ends with the lock. */
export function withHelper<T>(
  host: Host,
  lock: Lock,
  needs: Partial<Task>,
  act: (helper: Docker.Container) => Promise<T>,
): Promise<T> {
  return withTask(host.runtime.docker, host, { memoryMb: MEMORY_MB, ...needs, lockId: lock.id }, act);
}
