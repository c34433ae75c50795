/** Turns maintenance on or off at one edge, and waits until Traefik has followed. */
import type Docker from "dockerode";
import type { Owner } from "../../stacks/names.ts";
import {
  type Maintenance,
  maintenanceFiles,
  maintenanceRoutes,
  maintenanceText,
  pageOf,
  splitServed,
} from "../../traefik/maintenance.ts";
import { NO_ROUTES, type Routes, routesIn } from "../../traefik/routes.ts";
import { routeDifferences } from "../../traefik/served.ts";
import { runningEdges } from "../host/engine/containers.ts";
import { RELOAD_TIMEOUT_MS, readRoutesFile, servedRoutes } from "../host/engine/edge.ts";
import type { TaskContext } from "../host/engine/task.ts";
import { poll } from "../system/poll.ts";
import { Failure } from "../terminal/failure.ts";
import {
  type Edge,
  ensurePageServer,
  removeMaintenance,
  removePage,
  writeMaintenance,
} from "./edge-files.ts";
import { writeFromReserve } from "./full-disk.ts";

export async function edgesOn(engines: readonly Docker[], owner: Owner): Promise<Edge[]> {
  const lists = engines.map(async (engine) =>
    (await runningEdges([engine], owner)).map((container) => ({ engine, container })),
  );
  return (await Promise.all(lists)).flat();
}

export async function turnOn(edge: Edge, context: TaskContext, maintenance: Maintenance): Promise<void> {
  const { container, isFull } = edge;
  const { owner } = context;
  const files = maintenanceFiles(owner.name);
  // The page's server starts with the edge. If it has gone and cannot be started, the command's report says so.
  const serving = ensurePageServer(edge, context).catch((error) => isFull || Promise.reject(error));
  let [text] = await Promise.all([readRoutesFile(container, owner), serving]);
  // A deploy may switch the routes meanwhile, having seen no maintenance to carry over.
  for (
    let coveredText: string | undefined;
    text !== coveredText;
    text = await readRoutesFile(container, owner)
  ) {
    const routes = routesIn(text);
    if (!routes) {
      throw new Failure(
        `Traefik has no routes of ${owner.id} to put the page in front of. Deploy it, or run "firsthop drift ${owner.id} --repair".`,
      );
    }
    if (isFull) {
      await writeFromReserve(container, {
        [files.page]: pageOf(maintenance),
        [files.routes]: maintenanceText(owner.name, maintenance, routes),
      });
    } else await writeMaintenance(container, owner, maintenance, routes);
    coveredText = text;
  }
  await untilServed(edge, owner, async () => {
    const routes = routesIn(await readRoutesFile(container, owner)) ?? NO_ROUTES;
    return maintenanceRoutes(owner.name, maintenance, routes);
  });
}

export async function turnOff(edge: Edge, owner: Owner): Promise<void> {
  const { container, isFull } = edge;
  // The archive API cannot delete. An empty file also means that maintenance is off.
  if (isFull) await writeFromReserve(container, { [maintenanceFiles(owner.name).routes]: "" });
  else await removeMaintenance(container, owner);
  await untilServed(edge, owner, async () => NO_ROUTES);
  await removePage(container, owner).catch((error) => isFull || Promise.reject(error));
}

async function untilServed({ container, isFull }: Edge, owner: Owner, wanted: () => Promise<Routes>) {
  const isServed = await poll(RELOAD_TIMEOUT_MS, async () => {
    const [routes, served] = await Promise.all([wanted(), servedRoutes(container)]);
    const { maintenance } = splitServed(owner.name, served);
    return served.routers !== undefined && routeDifferences(routes, maintenance).length === 0;
  });
  if (!isServed && isFull) {
    throw new Failure(
      `The change was written, but the host's disk is so full that Traefik could not be asked whether it took it. Look at the site, and free some room.`,
    );
  }
  if (!isServed) {
    throw new Failure(
      `Traefik did not take the change. "firsthop logs ${owner.id} edge" says why, and "firsthop drift ${owner.id} --repair" mends its routes.`,
    );
  }
}
