/** Puts the same request to the new replicas and to the old ones, from the edge and past the visitors' routes. */
import type Docker from "dockerode";
import type { HealthTarget } from "../../stacks/components/health-request.ts";
import { readScript } from "../../stacks/scripts.ts";
import { hostUnder } from "../../traefik/hosts.ts";
import { exec } from "../host/engine/exec.ts";

/** What ask.sh prints for a replica that takes the request, and then hangs up or is silent for 10 s. */
export const NO_ANSWER = 599;

export interface Sides {
  readonly edge: Docker.Container;
  readonly target: HealthTarget;
  /** Each replica's `host:port`. */
  readonly fresh: readonly string[];
  readonly old: readonly string[];
}

/** The statuses, as far as it gets in the time. A replica that takes no connection gives none. */
export async function statusesFor(
  { edge, target }: Sides,
  replicas: readonly string[],
  { path, times, timeoutMs }: { path: string; times: number; timeoutMs: number },
): Promise<number[]> {
  const words = [
    String(times),
    path,
    hostUnder(target.domain ?? "localhost"),
    target.https ? "https" : "http",
  ];
  const command = ["sh", "-c", readScript("cli/watch/ask.sh"), "ask", ...words, ...replicas];
  const { stdout } = await exec(edge, command, { timeoutMs });
  return (stdout.match(/^\d{3}$/gm) ?? []).map(Number);
}

export const isError = (status: number) => status >= 500;
