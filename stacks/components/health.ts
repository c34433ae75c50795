/** How a replica's health is asked for. */
import type { AppEnvironment } from "../description/environment.ts";
import { secret } from "../secrets/names.ts";
import { BUSYBOX } from "../steps.ts";
import { expression, literal } from "../terraform/templates.ts";
import { type HealthTarget, healthRequest } from "./health-request.ts";
import { underWatchdog } from "./watchdog.ts";

/** For replicas and workers, which run the user's code. watchdog.sh runs this often, and its thresholds count on that. */
export const APP_HEALTH_INTERVAL_MS = 15_000;

export function replicaHealthCommand(environment: AppEnvironment): string[] {
  const request = healthRequest(healthTarget(environment), "127.0.0.1", BUSYBOX).map(literal);
  // A swarm replaces an unhealthy replica by itself.
  return environment.swarm ? [BUSYBOX, ...request] : underWatchdog(environment, request);
}

export function healthTarget({ app, domains, tls }: AppEnvironment): HealthTarget {
  return { port: app.port, path: app.healthPath, domain: domains[0], https: tls !== false };
}

/** Not the edge's proof, because Traefik's check takes its headers along wherever a redirect leads. */
export const HEALTH_SECRET = `sha256(base64sha512(${secret("EDGE_SECRET")}))`;

export function healthPass({ app }: AppEnvironment): string {
  return `${app.healthPath} ${expression(HEALTH_SECRET)}`;
}
