/** How a replica's health is asked for. */
import { pathOf } from "../../middleware/request/path.ts";
import { Scope } from "../../middleware/request/scope.ts";
import type { Environment } from "../description/environment.ts";
import { secret } from "../secrets/names.ts";
import { BUSYBOX } from "../steps.ts";
import { expression, literal } from "../terraform/templates.ts";
import { type HealthTarget, healthRequest } from "./health-request.ts";
import { underWatchdog } from "./watchdog.ts";

/** For replicas and workers, which run the user's code. watchdog.sh runs this often, and its thresholds count on that. */
export const APP_HEALTH_INTERVAL_MS = 15_000;

export function replicaHealthCommand(environment: Environment): string[] {
  const request = healthRequest(healthTarget(environment), "127.0.0.1", BUSYBOX).map(literal);
  // A swarm replaces an unhealthy replica by itself.
  return environment.swarm ? [BUSYBOX, ...request] : underWatchdog(environment, request);
}

export function healthTarget({ app, domains, tls }: Environment): HealthTarget {
  return { port: app.port, path: app.healthPath, domain: domains[0], https: tls !== false };
}

/** The app may have the limiter of firsthop 0.1.0, which ignores the pass. */
export function mayLimitHealthPath({ app, limits }: Environment): boolean {
  return (
    app.limiter && new Scope(limits?.routes ?? {}, "").targetOf("GET", pathOf(app.healthPath)) !== undefined
  );
}

/** Not the edge's proof, because Traefik's check takes its headers along wherever a redirect leads. */
export const HEALTH_SECRET = `sha256(base64sha512(${secret("EDGE_SECRET")}))`;

export function healthPass({ app }: Environment): string {
  return `${app.healthPath} ${expression(HEALTH_SECRET)}`;
}
