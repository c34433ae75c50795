/** What the agent is to watch. It has no count of replicas, so that scaling does not restart the agent. */
import type { HealthConfig } from "../../agent/health/config.ts";
import { hostUnder } from "../../traefik/hosts.ts";
import { prefixOf } from "../../traefik/written.ts";
import { LONGEST_PAUSE_SECONDS } from "../backups/pause.ts";
import { accessoryKind } from "../components/accessory.ts";
import { appKind } from "../components/app.ts";
import { workerKind } from "../components/worker.ts";
import type { Environment } from "../description/environment.ts";
import { hostsOf } from "../description/guests.ts";
import { dockerName } from "../names.ts";
import { hostHealthIntervalMs } from "../runtimes/spelling.ts";
import { scheduleKind } from "../schedules/component.ts";

/** Those that mount the volume of tools, and so can reach the agent's pipe. On a swarm each node has its own. */
export function reportingKinds({ swarm }: Environment) {
  return swarm ? [] : [appKind, workerKind, accessoryKind, scheduleKind];
}

export function builtInStores({ postgres, valkey }: Environment) {
  return [
    ...(typeof valkey === "object" ? (["valkey"] as const) : []),
    ...(typeof postgres === "object" ? (["postgres"] as const) : []),
  ];
}

export function healthConfig(environment: Environment, secretVariables: readonly string[]): HealthConfig {
  const { id, alerts, app, domains, join, metrics, name, schedules, tls, url } = environment;
  return {
    environment: id,
    url: app ? url : "",
    edge: { host: `${join ?? name}-edge`, isOwn: !join, router: `${prefixOf(environment)}app` },
    site: app && {
      host: hostUnder(domains[0] ?? "localhost"),
      isHttps: tls !== false,
      healthPath: app.healthPath,
    },
    domains: tls ? hostsOf(environment) : [],
    limiters: app?.limiter ? { host: dockerName(environment, appKind.role), port: metrics.port } : undefined,
    stores: builtInStores(environment),
    reporting: reportingKinds(environment).flatMap((kind) =>
      kind.describe(environment).map(({ id = kind.role, workload, files = [] }) => ({
        group: id.replace("_", "-"),
        intervalSeconds: hostHealthIntervalMs(workload) / 1000,
        pauseSeconds: files.some(({ backup }) => backup === "pause") ? LONGEST_PAUSE_SECONDS.accessory : 0,
      })),
    ),
    schedules: Object.keys(schedules),
    alerts: alerts && { format: alerts.format },
    secretVariables,
  };
}
