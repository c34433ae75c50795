import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import type { Owner } from "../../../stacks/names.ts";
import { servedFor } from "../../../traefik/written.ts";
import { poll } from "../../system/poll.ts";
import { runningEdges } from "./containers.ts";
import { servedRoutes } from "./edge.ts";

/** A little over the longest that one of Traefik's health checks waits. */
const NOTICE_MS = 20_000;

/** Traefik's interval plus its dial time-out. Until then it may still learn that a replica was away. */
const LATE_VERDICT_MS = 2000;

/** Traefik answers 503 for a replica that is back, until its own next check. */
export async function waitUntilRouted(engines: readonly Docker[], owner: Owner): Promise<void> {
  const seesAllUp = async (edge: Docker.Container) => {
    const { services = {} } = servedFor(owner, await servedRoutes(edge));
    return Object.values(services).every(
      ({ serverStatus }) => !Object.values(serverStatus ?? {}).includes("DOWN"),
    );
  };
  const [edges] = await Promise.all([runningEdges(engines, owner), sleep(LATE_VERDICT_MS)]);
  await Promise.all(edges.map((edge) => poll(NOTICE_MS, () => seesAllUp(edge))));
}
