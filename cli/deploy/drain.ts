/** Lets replicas that the routes no longer name finish their requests. */

import type Docker from "dockerode";
import { isRouted } from "../../stacks/components/index.ts";
import { connectionsTo } from "../host/engine/edge.ts";
import type { Unit } from "../host/runtimes/runtime.ts";
import { poll } from "../system/poll.ts";
import { log } from "../terminal/log.ts";

/** The app need not handle signals: it is stopped only once Traefik has no connection to it. `subject` begins a sentence. */
export async function drain(
  edges: readonly Docker.Container[],
  units: readonly Unit[],
  timeoutMs: number,
  subject = "The previous release",
): Promise<void> {
  const addresses = units.filter(({ role }) => isRouted(role)).flatMap((unit) => unit.addresses);
  if (addresses.length === 0) return;
  const isDrained = await poll(timeoutMs, async () => {
    const counts = await Promise.all(edges.map((edge) => connectionsTo(edge, addresses)));
    return counts.every((count) => count === 0);
  });
  if (isDrained) log(`${subject} has finished its requests`, "detail");
  else
    log(
      `${subject} still has open connections after app.drainTimeout (${timeoutMs / 1000} s); they will be closed`,
    );
}
