import { VALKEY } from "../../valkey/config.ts";
import { hasApp } from "../description/environment.ts";
import { BUSYBOX } from "../steps.ts";
import { literal } from "../terraform/templates.ts";
import { LOG_EXIT_CODE, sharedWorkload } from "./app.ts";
import type { Kind } from "./component.ts";
import { APP_HEALTH_INTERVAL_MS } from "./health.ts";
import { VALKEY_HOST } from "./valkey.ts";

const REACHES_VALKEY = [BUSYBOX, "nc", "-w", "3", VALKEY_HOST, String(VALKEY.port), "-e", BUSYBOX, "true"];

export const workerKind: Kind = {
  role: "worker",
  lifecycle: "release",
  title: "the worker",
  replacement: "the new one starts before the old one stops",
  describe(environment) {
    if (!hasApp(environment)) return [];
    const shared = sharedWorkload(environment);
    return Object.entries(environment.workers).map(
      ([name, { command, memoryMb, cpus, healthCommand, replicas }]) => ({
        id: `worker_${name}`,
        setting: `workers.${name}`,
        replicas,
        workload: {
          ...shared,
          role: this.role,
          env: { ...LOG_EXIT_CODE, ...shared.env },
          command: command.map(literal),
          memoryMb,
          cpus,
          healthCommand:
            healthCommand?.map(literal) ?? (environment.valkey ? REACHES_VALKEY : [BUSYBOX, "true"]),
          healthIntervalMs: APP_HEALTH_INTERVAL_MS,
        },
      }),
    );
  },
};
