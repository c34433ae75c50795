/** What keeps Traefik and the stores going through a full disk and a freeze, from inside their containers. */
import type { Environment } from "../description/environment.ts";
import { readScript } from "../scripts.ts";
import { literal } from "../terraform/templates.ts";

/** Left in the container's log, which outlasts the restart. */
export const SERVER_WATCHDOG_NOTICE =
  "firsthop: the server has answered nothing for a minute, so it is restarted.";

const PID_PREFIX = "/tmp/.firsthop-pid";
const UNFILTERED = "{ print; fflush() }";

export interface Supervision {
  /** A folder on the server's volume. */
  readonly volume: string;
  readonly stopSignal: "INT" | "TERM";
  /** The path of an awk program that its log goes through. */
  readonly logFilter?: string;
}

/** The start of an entry point that runs the words after it under supervise.sh. That must be process 1, so no `init`. */
export function supervisor({ volume, stopSignal, logFilter }: Supervision): string[] {
  const script = readScript("stacks/components/supervise.sh");
  const filter = logFilter ? readScript(logFilter) : UNFILTERED;
  return ["sh", "-c", script, "supervise", volume, stopSignal, filter, PID_PREFIX].map(literal);
}

/** A health command that runs `check` under server-watchdog.sh. A swarm replaces an unhealthy task by itself. */
export function watchedCheck({ swarm }: Environment, check: readonly string[]): readonly string[] {
  if (swarm) return check;
  const script = literal(readScript("stacks/components/server-watchdog.sh"));
  return ["sh", "-c", script, "health", PID_PREFIX, SERVER_WATCHDOG_NOTICE, ...check];
}
