/** The engine cannot end a command in a container, so a second one waits beside it to do that. */

import type Docker from "dockerode";
import { readScript } from "../../../stacks/scripts.ts";
import { envList, exec, execOrFail } from "../engine/exec.ts";
import { afterHeartbeat, heartbeat } from "./heartbeat.ts";

const MARK = "FIRSTHOP_WORK";

function killCommand(lockId: string): string[] {
  return ["sh", "-c", readScript("cli/host/lock/kill-marked.sh"), "sh", `${MARK}=${lockId}`];
}

export interface Killer {
  /** Commands that are run through this are killed with the lock. */
  readonly container: Docker.Container;
  /** Kills them now, and resolves once they have ended. */
  kill(): Promise<unknown>;
}

export function killOnUnlock(container: Docker.Container, lockId: string): Killer {
  const stdin = heartbeat();
  // It fails if the container stops, which ends the work too.
  const ended = exec(container, afterHeartbeat(...killCommand(lockId)), { stdin, timeoutMs: Infinity }).catch(
    () => {},
  );
  const marks = envList({
    [MARK]: lockId,
    // Otherwise Postgres misses a client only when the statement is done, and keeps its locks until then.
    PGOPTIONS: "-c client_connection_check_interval=100ms",
  });
  return {
    container: Object.assign(Object.create(container), {
      exec: (options: Docker.ExecCreateOptions) =>
        container.exec({ ...options, Env: [...(options.Env ?? []), ...marks] }),
    }),
    kill() {
      stdin.end();
      return ended;
    },
  };
}

/** Makes sure that nothing is left in the container of the work done under a lock. */
export async function killLeftovers(container: Docker.Container, lockId: string): Promise<void> {
  await execOrFail(container, killCommand(lockId));
}
