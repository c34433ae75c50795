/**
 * Docker restarts a process that exits, not one that hangs. So a replica's health check ends an app that
 * has stopped answering, from inside its container.
 */

import { ALIVE_PATH, HEALTH_PASS_HEADER } from "../../middleware/env.ts";
import type { AppEnvironment } from "../description/environment.ts";
import { readScript } from "../scripts.ts";
import { BUSYBOX } from "../steps.ts";
import { literal } from "../terraform/templates.ts";

/** Left in the container's log, which outlasts the restart. */
export const WATCHDOG_NOTICE = "firsthop: the app has answered nothing for a minute, so it is restarted.";

/** A health command that runs `request`, which is arguments for busybox, under watchdog.sh. */
export function underWatchdog({ app, domains }: AppEnvironment, request: readonly string[]): string[] {
  return [
    ...[BUSYBOX, "sh", "-c", literal(readScript("stacks/components/watchdog.sh")), "health"],
    BUSYBOX,
    String(app.port),
    domains[0] ?? "localhost",
    ALIVE_PATH,
    HEALTH_PASS_HEADER,
    String(Math.ceil(app.startTimeout / 1000)),
    app.replicas > 1 ? "shared" : "alone",
    WATCHDOG_NOTICE,
    ...request,
  ];
}
