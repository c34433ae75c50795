/** Settings that containers and services share, as the provider spells them. */
import type { Workload } from "../components/component.ts";
import { dockerName, type Owner, type VolumeKey } from "../names.ts";
import { expression } from "../terraform/templates.ts";

export const LOG_OPTIONS = { "max-size": "10m", "max-file": "5" };
export const SHARED_MEMORY = "/dev/shm";

export function labelList(labels: Readonly<Record<string, string>>) {
  return Object.entries(labels).map(([label, value]) => ({ label, value }));
}

/** A name made from the content would collide on a retry or a revert. */
export function releaseName(owner: Owner, name: string): string {
  return dockerName(owner, `${name}-${expression("substr(uuid(), 0, 8)")}`);
}

export function networksOf({ networks, alias }: Workload) {
  return networks.map((network) => ({
    name: expression(`docker_network.${network}.id`),
    aliases: alias ? [alias] : undefined,
  }));
}

export function volumeName(owner: Owner, key: VolumeKey): string {
  return key === "secrets" ? expression("docker_volume.secret_files.name") : dockerName(owner, key);
}

export function volumesOf(owner: Owner, { mounts }: Pick<Workload, "mounts">) {
  return mounts.map(({ volume, target, readOnly }) => ({
    type: "volume",
    source: volumeName(owner, volume),
    target,
    readOnly,
  }));
}

/** Docker's client adds the prefix, and so it is read back. */
export function capabilitiesOf({ capabilities }: Workload): string[] | undefined {
  return capabilities?.map((name) => `CAP_${name}`);
}

export function tmpfsOf({ writable = [], writableMb }: Workload): Record<string, string> {
  const options = "rw,nosuid,nodev,mode=1777";
  const sized = writableMb ? `${options},size=${writableMb}m` : options;
  return { "/tmp": options, ...Object.fromEntries(writable.map((path) => [path, sized])) };
}

/** Every path that something is mounted at. */
export function mountedPaths(workload: Workload): string[] {
  return [...workload.mounts.map(({ target }) => target), ...Object.keys(tmpfsOf(workload))];
}

/**
 * Each check is a `runc exec`, which costs far more than the command that it runs. On one host a deploy runs the check
 * itself, and only `status` and `drift` read Docker's verdict, so it can be rare.
 */
export function hostHealthIntervalMs({ healthIntervalMs = 60_000 }: Workload): number {
  return healthIntervalMs;
}

/** A task counts as running only after its first health check, so every deploy waits this long. */
export const SWARM_HEALTH_INTERVAL_MS = 5000;

export function healthcheckOf(
  { healthCommand, startTimeoutMs }: Workload,
  intervalMs: number,
  duration = goDuration,
) {
  return {
    test: ["CMD", ...healthCommand],
    interval: duration(intervalMs),
    timeout: "4s",
    retries: 3,
    startPeriod: duration(startTimeoutMs),
  };
}

export function goDuration(ms: number): string {
  const total = Math.ceil(ms / 1000);
  const [hours, minutes] = [Math.floor(total / 3600), Math.floor(total / 60) % 60];
  return `${hours ? `${hours}h` : ""}${hours || minutes ? `${minutes}m` : ""}${total % 60}s`;
}
