/** The request by which a replica's health is asked for, from inside it or from the edge. */

import { type GeneratedEnvName, HEALTH_PASS_HEADER } from "../../middleware/env.ts";
import { readScript } from "../scripts.ts";

export interface HealthTarget {
  readonly port: number;
  readonly path: string;
  readonly domain?: string;
  readonly https: boolean;
}

export const HEALTH_PASS_VARIABLE = "FIRSTHOP_HEALTH_PASS" satisfies GeneratedEnvName;

export const HEALTH_REQUEST = readScript("stacks/components/health-request.sh");

/**
 * Arguments for busybox that ask the way a request through the edge would, with the pass from the environment.
 * `launcher` is what runs an applet: busybox's path, or `env`.
 */
export function healthRequest(target: HealthTarget, host: string, launcher: string): string[] {
  const { port, path, domain = `${host}:${port}`, https } = target;
  return [
    ...["nc", "-w", "5", host, String(port), "-e", launcher, "sh", "-c", HEALTH_REQUEST, "health"],
    ...[launcher, path, domain, https ? "https" : "http", HEALTH_PASS_HEADER],
  ];
}
