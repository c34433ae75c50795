/**
 * A replica that stops in the middle of a download has its FIN queued behind unsent data, and its network goes before
 * that is sent. Traefik would wait for TCP keep-alive to find out, and the visitor with it, for over two minutes.
 */

import type Docker from "dockerode";
import { readScript } from "../../stacks/scripts.ts";
import type { StepContext } from "../../stacks/steps.ts";
import { type Connection, connectionsTo } from "../host/engine/edge.ts";
import { runTaskOrFail } from "../host/engine/task.ts";
import type { Unit } from "../host/runtimes/runtime.ts";
import { reasonOf } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";

const FIRST_UNPRIVILEGED_PORT = 1024;

/** Call it once `units` have stopped, if `drain` ran out of time. They are as they were listed while they ran. */
export async function closeCutConnections(
  docker: Docker,
  context: StepContext,
  edges: readonly Docker.Container[],
  units: readonly Unit[],
): Promise<void> {
  // Only the swarm hands out the addresses of its overlay networks.
  if (context.swarm) return;
  const addresses = units.flatMap((unit) => unit.addresses);
  try {
    for (const edge of edges) {
      const left = Map.groupBy(await connectionsTo(edge, addresses), ({ peer }) => peer.address);
      // In turn, because the engine may give one helper the address that another takes.
      for (const connections of left.values()) await reset(docker, context, edge, connections);
    }
  } catch (error) {
    log(`Warning: a download that was cut may take three minutes to fail. ${reasonOf(error)}`);
  }
}

/** The `connections` are all to one replica. */
async function reset(
  docker: Docker,
  context: StepContext,
  edge: Docker.Container,
  connections: readonly Connection[],
): Promise<void> {
  const { local, peer } = connections[0] as Connection;
  const { Networks } = (await edge.inspect()).NetworkSettings;
  const ports = connections.map((each) => each.local.port);
  const script = readScript("cli/deploy/reset-connections.sh");
  await runTaskOrFail(docker, context, {
    command: ["sh", "-c", script, "reset", peer.address, peer.port, local.address, ...ports],
    networks: Object.keys(Networks).filter((name) => Networks[name]?.IPAddress === local.address),
    capabilities: ["NET_ADMIN"],
    // The smaller of busybox's two `nc`s ignores -p when it connects.
    ...(Number(peer.port) >= FIRST_UNPRIVILEGED_PORT && {
      sysctls: { "net.ipv4.ip_local_port_range": `${peer.port} ${peer.port}` },
    }),
  });
}
