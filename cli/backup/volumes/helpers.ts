/** What the containers that work on volumes of files have in common. */
import type Docker from "dockerode";
import { taskLabels } from "../../../stacks/components/task.ts";
import { dockerName, labelsOf, type Mount } from "../../../stacks/names.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import { listContainers } from "../../host/engine/containers.ts";
import { ensureImage } from "../../host/engine/images.ts";
import { startTask } from "../../host/engine/task.ts";
import type { Host } from "../../host/host.ts";
import { isCalled } from "../../host/locate.ts";
import type { Lock } from "../../host/lock/lock.ts";
import { Failure } from "../../terminal/failure.ts";
import { size } from "../progress.ts";
import type { Volume } from "./scope.ts";

/** busybox keeps a record of each linked or copied file. */
export const MEMORY_MB = 1024;
/** What root needs to copy any user's files, with their owners and modes. */
export const KEEPS_OWNERS = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"];
/** The stores share the disk, and must not find it full. */
const SPARE_BYTES = 256_000_000;

/** Shell functions. `bytes` counts a sparse file at its full length, as a copy of it has. */
export const MEASURES = `bytes() { du -sb "$@" 2>/dev/null | awk '{ sum += $1 } END { printf "%.0f\\n", sum }'; }
room() { echo $(($(stat -f -c '%a * %S' "$1") - ${SPARE_BYTES})); }`;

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

/** Gives `act` a container that ends with the lock. A mount with no name is scratch space, which goes with it. */
export async function withHelper<T>(
  host: Host,
  lock: Lock,
  needs: { mounts: Mount<string>[]; capabilities: string[] },
  act: (helper: Docker.Container) => Promise<T>,
): Promise<T> {
  const helper = await startTask(host.runtime.docker, host, {
    ...needs,
    lockId: lock.id,
    removesItself: true,
    memoryMb: MEMORY_MB,
    command: ["sh", "-c", "while :; do sleep 3600; done"],
  });
  try {
    return await act(helper);
  } finally {
    await helper.remove({ force: true, v: true }).catch(() => {});
  }
}
