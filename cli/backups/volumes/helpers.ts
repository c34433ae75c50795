/** What the containers that work on volumes of files have in common. */
import type Docker from "dockerode";
import { SPARE_BYTES } from "../../../stacks/backups/volume-scripts.ts";
import { taskLabels } from "../../../stacks/components/task.ts";
import { dockerName, labelsOf, type Mount } from "../../../stacks/names.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import { listContainers } from "../../host/engine/containers.ts";
import { ensureImage } from "../../host/engine/images.ts";
import { type Task, withTask } from "../../host/engine/task.ts";
import type { Host } from "../../host/host.ts";
import { isCalled } from "../../host/locate.ts";
import type { Lock } from "../../host/lock/lock.ts";
import { Failure } from "../../terminal/failure.ts";
import { size } from "../../terminal/text.ts";
import type { Volume } from "./scope.ts";

/** busybox keeps a record of each linked or copied file. */
export const MEMORY_MB = 1024;

export function noRoom(purpose: string, needed: number, room: number): string {
  return `${purpose} takes ${size(needed + SPARE_BYTES)} of the host's disk, and ${size(room + SPARE_BYTES)} is free.`;
}

export function mountOf({ environment }: Host, { key }: Volume, target: string): Mount<string> {
  return { volume: dockerName(environment, key), target, noCopy: true };
}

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

/** The newest container of the program whose volume it is, running or not. */
export async function holderOfVolume(host: Host, { holder }: Volume) {
  const { environment } = host;
  const ofKind = await listContainers(host.runtime.docker, environment, (role) => role === holder.kind.role);
  const found = ofKind.filter((each) => isCalled(environment, each, holder.name));
  return found.find(({ State }) => State === "running") ?? found[0];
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
