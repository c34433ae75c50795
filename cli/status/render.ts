import { megabytes, printable, roughly, table } from "../operate/text.ts";
import type { ContainerStatus, Status, ValkeyStatus } from "./types.ts";

export function renderStatus(status: Status, now: number): string {
  const { environment, url, problems, containers, valkey, certificates } = status;
  const verdict =
    problems.length === 0 ? "up" : `${problems.length} problem${problems.length > 1 ? "s" : ""}`;
  const silent = containers.filter(({ limiter }) => limiter === "no answer");
  const facts = [
    ...(valkey ? [describeValkey(valkey)] : []),
    ...certificates.flatMap(({ domain, expires, daysLeft }) =>
      expires ? [`Certificate for ${domain}: until ${expires.slice(0, 10)} (${daysLeft} days)`] : [],
    ),
    ...silent.map(({ name, limiterReason }) => `No limiter answers in ${name}: ${limiterReason}`),
  ];
  return [
    [`${environment} (${url}): ${verdict}`, ...problems.map((problem) => `  - ${printable(problem)}`)].join(
      "\n",
    ),
    table([
      ["CONTAINER", "STATE", "UP", "RESTARTS", "LIMITER", "RELEASE", "IMAGE"],
      ...containers.map((container) => row(container, now)),
    ]),
    facts.map(printable).join("\n"),
  ]
    .filter(Boolean)
    .join("\n\n");
}

function row(container: ContainerStatus, now: number): string[] {
  const { name, state, health, startedAt, restarts, limiter = "", release = "", image } = container;
  const uptime = state === "running" ? roughly(now - Date.parse(startedAt)) : "";
  return [
    name,
    health === "none" ? state : health,
    uptime,
    String(restarts),
    limiter,
    release.slice(0, 8),
    image,
  ];
}

function describeValkey({ usedBytes, maxBytes, aof }: ValkeyStatus): string {
  const share =
    maxBytes > 0 ? ` of ${megabytes(maxBytes)} (${Math.round((100 * usedBytes) / maxBytes)}%)` : "";
  const log = aof.enabled ? `on, ${megabytes(aof.bytes)}${aof.rewriting ? ", being rewritten" : ""}` : "off";
  return `Valkey: ${megabytes(usedBytes)}${share}; AOF ${log}`;
}
