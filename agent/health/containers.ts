/** Whether what the description names is running, and has memory to spare. */
import { megabytes } from "../text.ts";
import type { Facts, Finding } from "./facts.ts";

const NEARLY_FULL = 0.9;

const NEED_A_STORE = ["site", "errors", "down:app", "down:worker", "schedule", "backup", "wal"];

/** What fails with each group, by the start of its name. */
const EFFECTS: Readonly<Record<string, readonly string[]>> = {
  edge: ["site", "errors", "certificate"],
  valkey: [...NEED_A_STORE, "limiter", "valkey"],
  postgres: [...NEED_A_STORE, "connections"],
};

export function* downProblems(facts: Facts): Generator<Finding> {
  const groups = new Set([...facts.expected, ...facts.containers].map(({ group }) => group));
  for (const group of groups) {
    const explains = group.startsWith("schedule-") ? [group.replace("-", ":")] : EFFECTS[group];
    for (const text of faultsOf(group, facts))
      yield { subject: group, text, command: ["logs", group], explains };
  }
}

function* faultsOf(group: string, facts: Facts): Generator<string> {
  const containers = facts.containers.filter((container) => container.group === group);
  const wanted = facts.expected.find((each) => each.group === group)?.replicas ?? 0;
  if (containers.length < wanted)
    yield `${group} has ${containers.length} of the ${wanted} described containers in working order.`;
  for (const { name, state, health, restarts } of containers) {
    if (state !== "running") yield `${name} is ${state}.`;
    else if (health === "unhealthy") yield `${name} is unhealthy.`;
    else if (health === "starting" && restarts > 0)
      yield `${name} has crashed, and is not healthy again yet.`;
  }
  if (facts.restarting?.includes(group)) yield `${group} keeps restarting.`;
  if (containers.some(({ state }) => state === "running")) yield* silenceOf(group, facts);
}

function* silenceOf(group: string, { isEdgeSilent, postgres, valkey }: Facts): Generator<string> {
  if (group === "edge" && isEdgeSilent) yield "Traefik does not answer, so the site is down.";
  if (group === "valkey" && valkey === null) yield "Valkey does not answer.";
  if (group === "valkey" && valkey?.loading) yield "Valkey is still loading its data.";
  if (group === "postgres" && postgres && "reason" in postgres)
    yield `Postgres does not answer: ${postgres.reason}`;
}

export function limiterProblems({ onFallback = [] }: Facts): Finding[] {
  return onFallback.map((replica) => ({ text: `${replica} is on its fallback limiter, and counts alone.` }));
}

export function* containerMemoryProblems({ containers }: Facts): Generator<Finding> {
  for (const { name, group, memoryBytes = 0, memoryLimitBytes } of containers) {
    if (!memoryLimitBytes || memoryBytes < NEARLY_FULL * memoryLimitBytes) continue;
    const text = `${name} is nearly out of memory: it uses ${megabytes(memoryBytes)} of ${megabytes(memoryLimitBytes)}. Raise its memoryMb, or look for a leak.`;
    yield { subject: group, text };
  }
}
