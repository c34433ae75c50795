import { describeBackups } from "../../../agent/backups/status.ts";
import { describeMemory, describeRoom } from "../../../agent/health/host.ts";
import { describePostgres } from "../../../agent/health/postgres.ts";
import { describeErrors } from "../../../agent/health/traffic.ts";
import { describeValkey } from "../../../agent/health/valkey.ts";
import { describeSchedule } from "../../../agent/schedules/status.ts";
import { roughly } from "../../../agent/text.ts";
import { describeRestores } from "../../backups/restore/status.ts";
import type { Exit } from "../../host/engine/last-exit.ts";
import type { ReleaseRecord } from "../../host/history/read.ts";
import { describeMaintenance } from "../../maintenance/state.ts";
import { printable, table } from "../../terminal/text.ts";
import { describeBan } from "../limits/bans.ts";
import { describeSharing } from "./edge.ts";
import type { ContainerStatus, Status } from "./types.ts";

export function renderStatus(status: Status, now: number): string {
  const { environment, url, problems, containers, valkey, postgres, memory } = status;
  const { certificates = [], schedules = [], disks = [] } = status;
  const states = [
    ...(status.maintenance ? ["in maintenance"] : []),
    ...(problems.length > 0 ? [`${problems.length} problem${problems.length > 1 ? "s" : ""}`] : []),
  ];
  const verdict = states.join(", ") || "up";
  const silent = containers.filter(({ limiter }) => limiter === "no answer");
  const facts = [
    ...(status.rollback ? [describeRollback(status.rollback, now)] : []),
    ...(status.maintenance ? [describeMaintenance(status.maintenance, now)] : []),
    ...containers.flatMap(({ name, lastExit }) =>
      lastExit ? [`${name} last ended ${roughly(now - Date.parse(lastExit.at))} ago: ${why(lastExit)}`] : [],
    ),
    ...containers.flatMap(({ name, anonymousVolumes = [] }) =>
      anonymousVolumes.map((path) => `${name} has a VOLUME at ${path} that no backup or later release gets.`),
    ),
    ...(status.bans ?? []).map((ban) => describeBan(ban, now)),
    ...describeSharing(status),
    ...(url ? describeRequests(status) : []),
    ...(postgres && "connections" in postgres ? [describePostgres(postgres)] : []),
    ...(valkey ? [describeValkey(valkey)] : []),
    ...disks.map((disk) => `Disk${disk.node ? ` of ${disk.node}` : ""}: ${describeRoom(disk)}`),
    ...(memory ? [`Memory: ${describeMemory(memory)}`] : []),
    ...certificates.flatMap(({ domain, expires, daysLeft }) =>
      expires ? [`Certificate for ${domain}: until ${expires.slice(0, 10)} (${daysLeft} days)`] : [],
    ),
    ...schedules.map(describeSchedule),
    ...(status.backups ? describeBackups(status.backups) : []),
    ...(status.restores ? describeRestores(status.restores) : []),
    ...silent.map(({ name, limiterReason }) => `No limiter answers in ${name}: ${limiterReason}`),
  ];
  return [
    [
      `${environment} (${url || "no app"}): ${verdict}`,
      ...problems.map((problem) => `  - ${printable(problem)}`),
    ].join("\n"),
    table([
      ["CONTAINER", "STATE", "UP", "RESTARTS", "CPU", "MEMORY", "LIMITER", "RELEASE", "IMAGE"],
      ...containers.map((container) => row(container, now)),
    ]),
    facts.map(printable).join("\n"),
  ]
    .filter(Boolean)
    .join("\n\n");
}

function describeRollback({ at, image, commit }: ReleaseRecord, now: number): string {
  const what = commit ? `${image} (commit ${commit})` : image;
  return `Rolled back ${roughly(now - Date.parse(at))} ago to ${what}, so the host is behind the code. The next deploy ships the code.`;
}

function row(container: ContainerStatus, now: number): string[] {
  const { name, state, health, startedAt, restarts, limiter = "", release = "", image } = container;
  const { cpuPercent, memoryBytes = 0, memoryLimitBytes } = container;
  const whole = (bytes: number) => Math.round(bytes / 2 ** 20);
  const uptime = state === "running" ? roughly(now - Date.parse(startedAt)) : "";
  return [
    name,
    health === "none" ? state : health,
    uptime,
    String(restarts),
    cpuPercent === undefined ? "" : `${Math.round(cpuPercent)}%`,
    memoryLimitBytes ? `${whole(memoryBytes)}/${whole(memoryLimitBytes)} MB` : "",
    limiter,
    release.slice(0, 8),
    image,
  ];
}

function why({ cause, exitCode }: Exit): string {
  return {
    watchdog: "it answered nothing for a minute, so the watchdog restarted it.",
    memory: "it ran out of memory. Raise its memory limit, or look for a leak.",
    killed: "it was killed (exit code 137), by hand or for memory. The host's kernel log says which.",
    exit: `it ${exitCode ? "crashed" : "stopped by itself"} with exit code ${exitCode}.`,
    unknown: "the cause is unknown, as Docker no longer has it. Its log may say.",
  }[cause];
}

function describeRequests({ traffic, requestsSinceStart }: Status): string[] {
  const spans = [
    ...(traffic ? [`${describeErrors(traffic)} in the last ${roughly(traffic.seconds * 1000)}`] : []),
    ...(requestsSinceStart ? [`${describeErrors(requestsSinceStart)} since Traefik started`] : []),
  ];
  return spans.length > 0 ? [`Requests: ${spans.join("; ")}`] : [];
}
