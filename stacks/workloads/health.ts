/** How a replica's health is asked for. */
import type { Environment } from "../description/environment.ts";
import { BUSYBOX } from "../steps.ts";
import { underWatchdog } from "./watchdog.ts";

export function replicaHealthCommand(environment: Environment): string[] {
  const request = healthRequest(environment, "127.0.0.1");
  // A swarm replaces an unhealthy replica by itself.
  return environment.swarm ? [BUSYBOX, ...request] : underWatchdog(environment, request);
}

/** A busybox command that asks for the health path the way a request through the edge would. */
export function healthRequest({ app, domains, tls }: Environment, host: string): string[] {
  return [
    ...["wget", "-q", "-Y", "off", "-O", "/dev/null"],
    ...(domains[0] ? ["--header", `Host: ${domains[0]}`] : []),
    ...(tls ? ["--header", "X-Forwarded-Proto: https"] : []),
    `http://${host}:${app.port}${app.healthPath}`,
  ];
}
