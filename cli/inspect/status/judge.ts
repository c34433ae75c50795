import { componentsOf, isTask } from "../../../stacks/components/index.ts";
import { valkeyKind } from "../../../stacks/components/valkey.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { backupProblems } from "../../backups/status.ts";
import { maintenanceProblems } from "../../maintenance/state.ts";
import { scheduleProblems } from "../../schedules/status.ts";
import { megabytes } from "../../terminal/text.ts";
import { diskProblems } from "./disks.ts";
import { sharingProblems } from "./edge.ts";
import type { CertificateStatus, ContainerStatus, Observed, Status, ValkeyStatus } from "./types.ts";

const NEARLY_FULL = 0.9;
/** Traefik renews at 30 days, so by now renewal has been failing for weeks. */
const CERTIFICATE_WARNING_DAYS = 14;

export function judgeStatus(environment: Environment, observed: Observed): Status {
  const { containers, valkey, certificates, schedules = [], nodeFaults = [], disks = [] } = observed;
  const valkeyRuns = containers.some(({ role, state }) => role === valkeyKind.role && state === "running");
  return {
    environment: environment.id,
    url: environment.app ? environment.url : "",
    releases: [...new Set(containers.flatMap(({ release }) => release ?? []))],
    problems: [
      ...[observed.restores?.cutShort, observed.restores?.awaited].flatMap((problem) => problem ?? []),
      ...nodeFaults,
      ...sharingProblems(environment.id, observed),
      ...(observed.maintenance ? maintenanceProblems(environment.id, observed.maintenance) : []),
      ...disks.flatMap((disk) => [...diskProblems(disk)]),
      ...missing(environment, containers),
      ...containers.flatMap((container) => [...containerProblems(container)]),
      ...(valkeyRuns ? valkeyProblems(valkey) : []),
      ...certificates.flatMap(certificateProblems),
      ...schedules.flatMap((schedule) => [...scheduleProblems(environment.id, schedule)]),
      ...(observed.backups ? backupProblems(environment.id, observed.backups) : []),
    ],
    ...observed,
  };
}

function missing(environment: Environment, containers: readonly ContainerStatus[]): string[] {
  return componentsOf(environment).flatMap(({ kind, name: group, replicas: wanted }) => {
    if (isTask(kind.role) || kind.isHelper) return [];
    const found = containers.filter((container) => container.group === group).length;
    return found < wanted ? [`${group} has ${found} of the ${wanted} described containers.`] : [];
  });
}

function* containerProblems({
  name,
  state,
  health,
  restarts,
  limiter,
  limiterReason,
}: ContainerStatus): Generator<string> {
  if (state !== "running") yield `${name} is ${state}.`;
  else if (health === "unhealthy") yield `${name} is unhealthy.`;
  else if (health === "starting" && restarts > 0) yield `${name} has crashed, and is not healthy again yet.`;
  if (limiter === "fallback")
    yield `${name} is on its fallback limiter (${limiterReason}), and counts alone.`;
}

function* valkeyProblems(valkey: ValkeyStatus | null): Generator<string> {
  if (!valkey) return yield "Valkey does not answer.";
  const { usedBytes, maxBytes, loading, aof } = valkey;
  if (maxBytes > 0 && usedBytes >= NEARLY_FULL * maxBytes) {
    yield `Valkey is ${usedBytes >= maxBytes ? "full" : "nearly full"}: ${megabytes(usedBytes)} of ${megabytes(maxBytes)}. Raise valkey.maxMemoryMb.`;
  }
  if (loading) return yield "Valkey is still loading its data.";
  if (!aof.enabled) yield "Valkey's AOF is off, so a restart would lose sessions and queues.";
  if (!aof.lastWriteOk) yield "Valkey's last AOF write failed. Check the host's disk.";
  if (!aof.lastRewriteOk) yield "Valkey's last AOF rewrite failed. Check the host's disk and memory.";
}

function certificateProblems({ domain, expires, daysLeft, reason }: CertificateStatus): string[] {
  if (daysLeft === null) return [`${domain} has no certificate: ${reason}.`];
  if (daysLeft >= CERTIFICATE_WARNING_DAYS) return [];
  return [
    `The certificate for ${domain} ${daysLeft < 0 ? "expired" : "expires"} on ${expires?.slice(0, 10)}.`,
  ];
}
