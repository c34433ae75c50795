/** Lets replicas that the routes no longer name finish their requests. */

import type Docker from "dockerode";
import { exactly } from "../../agent/text.ts";
import { isRouted } from "../../stacks/components/index.ts";
import { connectionsTo } from "../host/engine/edge.ts";
import type { Unit } from "../host/runtimes/runtime.ts";
import { poll } from "../system/poll.ts";
import { log } from "../terminal/log.ts";

/** A wait that is longer than this is explained. */
const QUIET_MS = 5000;

/**
 * The app need not handle signals: it is stopped only once Traefik has no connection to it. `subject` begins a sentence.
 * If this returns false, call `closeCutConnections` once the units have stopped.
 */
export async function drain(
  edges: readonly Docker.Container[],
  units: readonly Unit[],
  timeoutMs: number,
  subject = "The previous release",
): Promise<boolean> {
  const addresses = units.filter(({ role }) => isRouted(role)).flatMap((unit) => unit.addresses);
  if (addresses.length === 0) return true;
  let count = 0;
  const isIdle = async () => {
    count = (await Promise.all(edges.map((edge) => connectionsTo(edge, addresses)))).flat().length;
    return count === 0;
  };
  const stillHas = () => `${subject} still has ${count} open connection${count === 1 ? "" : "s"}`;
  const limit = `app.drainTimeout (${exactly(timeoutMs)})`;

  if (!(await poll(Math.min(timeoutMs, QUIET_MS), isIdle)) && timeoutMs > QUIET_MS) {
    log(`${stillHas()}: long requests, WebSockets or event streams. Waiting for at most ${limit}`);
    await poll(timeoutMs - QUIET_MS, isIdle);
  }
  if (count === 0) log(`${subject} has finished its requests`, "detail");
  else log(`${stillHas()} after ${limit}, which will be closed`);
  return count === 0;
}
