/** Puts a site's routes in force, or leaves the old ones. */

import type Docker from "dockerode";
import type { Owner } from "../../../stacks/names.ts";
import { splitServed } from "../../../traefik/maintenance.ts";
import type { Routes } from "../../../traefik/routes.ts";
import { type RouteDifference, routeDifferences } from "../../../traefik/served.ts";
import { routesText, servedFor } from "../../../traefik/written.ts";
import { RELOAD_TIMEOUT_MS, servedRoutes } from "../../host/engine/edge.ts";
import { poll } from "../../system/poll.ts";
import { Failure } from "../../terminal/failure.ts";
import { log } from "../../terminal/log.ts";
import type { SiteEdge } from "./edge.ts";

/** `before` has each container's routes file as it was. */
export async function publish(
  edge: SiteEdge,
  owner: Owner,
  routes: Routes,
  before: readonly string[],
): Promise<void> {
  const serve = async (container: Docker.Container) => {
    await edge.writeRoutes(container, routesText(owner, routes));
    let differences: RouteDifference[] = [];
    await poll(RELOAD_TIMEOUT_MS, async () => {
      const served = servedFor(owner, await servedRoutes(container));
      differences = routeDifferences(routes, splitServed(owner.name, served).rest);
      return differences.length === 0;
    });
    return differences;
  };
  const lacking = (await Promise.all(edge.containers.map(serve))).flat();
  if (lacking.length === 0) return log("Traefik serves the new routes", "detail");
  await Promise.all(
    edge.containers.map((container, index) => edge.writeRoutes(container, before[index] ?? "")),
  );
  throw new Failure(
    `Traefik did not take the new routes (${lacking.map(({ path }) => path).join(", ")}). ${edge.logTitle} says why.`,
  );
}
