import type Docker from "dockerode";
import { poll } from "../../system/poll.ts";
import { Failure } from "../../terminal/failure.ts";
import { hasStatus } from "./connect.ts";
import { readLog } from "./containers.ts";
import { exec } from "./exec.ts";
import { endedByWatchdog } from "./last-exit.ts";

const CHECK_TIMEOUT_MS = 5000;

/** It is still running, and did not pass its check in time. */
export class HealthTimeout extends Failure {}

/**
 * Runs the container's own health check until it passes, rather than wait for Docker's next turn.
 * Gives up at once on a crash; if `isNew`, also on an earlier one. `steadyMs` is for checks that pass
 * before the program has started. A replica that was serving, and that its watchdog restarts, gets the time anew.
 */
export async function waitUntilHealthy(
  container: Docker.Container,
  timeoutMs: number,
  { steadyMs = 0, isNew = false } = {},
): Promise<void> {
  const first = await container.inspect();
  const check = first.Config.Healthcheck?.Test?.slice(1) ?? [];
  const started = performance.now();
  let lastCheck = "";
  let fault: string | undefined;

  const settled = await poll(Math.max(timeoutMs, steadyMs), async () => {
    const { State, RestartCount } = await container.inspect();
    if (!State.Running || State.Restarting || RestartCount > (isNew ? 0 : first.RestartCount)) {
      fault = State.OOMKilled
        ? "ran out of memory"
        : `crashed${State.ExitCode ? ` with exit code ${State.ExitCode}` : ""}`;
      return true;
    }
    if (performance.now() - started < steadyMs) return false;
    try {
      const { code, stdout, stderr } = await exec(container, check, { timeoutMs: CHECK_TIMEOUT_MS });
      lastCheck = `${stdout}${stderr}`.trim() || `exit code ${code}`;
      return code === 0;
    } catch (error) {
      // It stopped between the two calls; the next round reports that.
      if (!hasStatus(error, 404, 409, 500)) throw error;
      lastCheck = (error as Error).message;
      return false;
    }
  });
  if (settled && !fault) return;
  if (fault && (await endedByWatchdog(container))) {
    if (!isNew && (await poll(timeoutMs, async () => (await container.inspect()).State.Status === "running")))
      return waitUntilHealthy(container, timeoutMs, { steadyMs });
    fault = "answered nothing for a minute";
  }

  const headline = `${first.Name.slice(1)} ${fault ?? `was not healthy within ${timeoutMs / 1000} s`}.`;
  // That the check could not start in a container that was ending tells nothing.
  const said = fault && lastCheck.startsWith("OCI runtime") ? "" : lastCheck;
  const report = unhealthyReport(headline, said, await readLog(container, { tail: 20 }));
  throw fault ? new Failure(report) : new HealthTimeout(report);
}

/**
 * Docker's verdict can be a minute old: a container is "starting" until its first check, and "unhealthy" from a pause
 * until its next. So unless it is "healthy", the check is run now, and a pass overrules it.
 */
export async function withCurrentHealth(
  container: Docker.Container,
  details: Docker.ContainerInspectInfo,
): Promise<Docker.ContainerInspectInfo> {
  const { State, Config } = details;
  const [form, ...check] = Config.Healthcheck?.Test ?? [];
  if (State.Status !== "running" || !State.Health || State.Health.Status === "healthy" || form !== "CMD")
    return details;
  const outcome = await exec(container, check, { timeoutMs: CHECK_TIMEOUT_MS }).catch(() => undefined);
  if (outcome?.code !== 0) return details;
  return { ...details, State: { ...State, Health: { ...State.Health, Status: "healthy" } } };
}

export function unhealthyReport(headline: string, lastCheck: string, log: string): string {
  return [
    headline,
    ...(lastCheck ? [`Its health check said: ${lastCheck}`] : []),
    "Its last log lines:",
    log.replace(/^/gm, "  ").trimEnd() || "  (none)",
  ].join("\n");
}
