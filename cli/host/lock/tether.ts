/** The engine cannot end a command in a container, so a second one waits beside it to do that. */
import type Docker from "dockerode";
import { envList, exec, execOrFail } from "../engine/exec.ts";
import { afterHeartbeat, heartbeat } from "./heartbeat.ts";

const MARK = "FIRSTHOP_WORK";

/**
 * Kills the programs that bear the mark, and lets their shells end by themselves: an orphan goes to
 * process 1, and Postgres takes a killed child for a crash.
 */
const END_WORK = `while
  left=$(grep -ls "${MARK}=$1" /proc/[0-9]*/environ | cut -d/ -f3)
  [ -n "$left" ]
do
  for pid in $left; do [ "$(cat /proc/$pid/comm)" = sh ] || kill -KILL $pid; done 2>/dev/null
  sleep 0.2
done`;

export interface Tether {
  /** Commands that are run through this end with the tether. */
  readonly container: Docker.Container;
  /** Resolves once they have ended. */
  cut(): Promise<unknown>;
}

export function tether(container: Docker.Container, lockId: string): Tether {
  const stdin = heartbeat();
  // It fails if the container stops, which ends the work too.
  const ended = exec(container, afterHeartbeat(END_WORK, lockId), { stdin, timeoutMs: Infinity }).catch(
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
    cut() {
      stdin.end();
      return ended;
    },
  };
}

/** Makes sure that nothing is left in the container of the work done under a lock. */
export async function endWork(container: Docker.Container, lockId: string): Promise<void> {
  await execOrFail(container, ["sh", "-c", END_WORK, "sh", lockId]);
}
