/** Hands what `status` has observed to the checks that the agent runs too. */
import { findProblems } from "../../../agent/health/checks.ts";
import { componentsOf, isTask } from "../../../stacks/components/index.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { maintenanceProblems } from "../../maintenance/state.ts";
import { sharingProblems } from "./edge.ts";
import type { Observed, Status } from "./types.ts";

export function judgeStatus(environment: Environment, observed: Observed): Status {
  const { id, app, url } = environment;
  const { containers, maintenance, restores, nodeFaults = [], unread = [] } = observed;
  const expected = componentsOf(environment)
    .filter(({ kind }) => !isTask(kind.role) && !kind.isHelper)
    .map(({ name: group, replicas }) => ({ group, replicas }));
  const onFallback = containers
    .filter(({ limiter }) => limiter === "fallback")
    .map(({ name, limiterReason }) => `${name} (${limiterReason})`);
  const engineFaults = [
    ...[restores?.cutShort, restores?.awaited].flatMap((problem) => problem ?? []),
    ...nodeFaults,
    ...sharingProblems(id, observed),
    ...(maintenance ? maintenanceProblems(id, maintenance) : []),
    ...unread,
  ];
  return {
    environment: id,
    url: app ? url : "",
    releases: [...new Set(containers.flatMap(({ release }) => release ?? []))],
    problems: findProblems({ ...observed, environment: id, expected, onFallback, engineFaults }).map(
      ({ text }) => text,
    ),
    ...observed,
  };
}
