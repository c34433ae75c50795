import { hasApp } from "../description/environment.ts";
import { labelsOf, type Owner } from "../names.ts";
import { SETTLED_VOLUME } from "../steps.ts";
import { literal } from "../terraform/templates.ts";
import { sharedWorkload } from "./app.ts";
import type { Kind } from "./component.ts";

/** The migration, and by its label every short-lived container of a step or a command. */
export const taskKind: Kind = {
  role: "task",
  lifecycle: "task",
  title: "the migration",
  replacement: "runs before the new replicas start",
  volumes: () => [{ key: SETTLED_VOLUME, isDisposable: true }],
  describe(environment) {
    if (!hasApp(environment)) return [];
    const { migrate, memoryMb, cpus } = environment.app;
    if (!migrate) return [];
    const own = { role: this.role, command: migrate.map(literal), memoryMb, cpus, healthCommand: [] };
    return [{ id: "migrate", workload: { ...sharedWorkload(environment), ...own } }];
  },
};

export const taskLabels = (owner: Owner) => labelsOf(owner, taskKind.role);
