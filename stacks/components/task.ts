import { type AppEnvironment, hasApp } from "../description/environment.ts";
import { labelsOf, type Owner } from "../names.ts";
import { SETTLED_VOLUME } from "../steps.ts";
import { literal } from "../terraform/templates.ts";
import { sharedWorkload } from "./app.ts";
import type { Kind, Workload } from "./component.ts";

/** The migration, and by its label every short-lived container of a step or a command. */
export const taskKind: Kind = {
  role: "task",
  lifecycle: "task",
  title: "the migration",
  replacement: "runs before the new replicas start",
  volumes: () => [{ key: SETTLED_VOLUME, isDisposable: true }],
  describe(environment) {
    if (!hasApp(environment)) return [];
    const { migrate } = environment.app;
    return migrate ? [{ id: "migrate", workload: taskWorkload(environment, migrate) }] : [];
  },
};

/** One run of a command, with all that the app has. */
export function taskWorkload(environment: AppEnvironment, command: readonly string[]): Workload {
  const { memoryMb, cpus } = environment.app;
  const own = { role: taskKind.role, command: command.map(literal), memoryMb, cpus, healthCommand: [] };
  return { ...sharedWorkload(environment), ...own };
}

export const taskLabels = (owner: Owner) => labelsOf(owner, taskKind.role);
