/** Carries maintenance over a change of the routes. */
import { maintenanceIn, spanning } from "../../traefik/maintenance.ts";
import { type Routes, routesIn } from "../../traefik/routes.ts";
import { readRoutesFile } from "../host/engine/edge.ts";
import type { TaskContext } from "../host/engine/task.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import {
  type Edge,
  ensurePageServer,
  readMaintenanceFile,
  removeMaintenance,
  writeMaintenance,
} from "./edge-files.ts";
import { edgesOn } from "./edges.ts";

/** `change` puts `routes` in force, or fails and leaves the old ones. No domain is open in between. */
export async function keepingMaintenance(
  runtime: Runtime,
  context: TaskContext & { readonly routes: Routes },
  change: () => Promise<void>,
): Promise<void> {
  const { owner, routes } = context;
  const edges = await edgesOn(await runtime.edgeEngines(), owner);
  await carryMaintenance(edges, context, routes).catch((error) => {
    throw new Failure(`Maintenance could not be kept on for the new routes: ${reasonOf(error)}`);
  });
  try {
    await change();
  } finally {
    // The new release may have the routes by now, and must not be taken for a failed one.
    const isOn = await carryMaintenance(edges, context).catch((error) => console.log(reasonOf(error)));
    if (isOn) console.log(`Maintenance is still on. End it with "firsthop maintenance ${owner.id} off".`);
  }
}

/** If any edge is in maintenance, all are, a new one too: for their routes and for those `coming`. True if so. */
async function carryMaintenance(
  edges: readonly Edge[],
  context: TaskContext,
  coming?: Routes,
): Promise<boolean> {
  const { owner } = context;
  const texts = await Promise.all(edges.map(({ container }) => readMaintenanceFile(container, owner)));
  const maintenance = texts.map(maintenanceIn).find(Boolean);
  const carried = edges.map(async (edge, index) => {
    const { container } = edge;
    // Whatever has the file's name, and is no maintenance, is a stranger's.
    if (!maintenance) return texts[index] && removeMaintenance(container, owner);
    const [text] = await Promise.all([readRoutesFile(container, owner), ensurePageServer(edge, context)]);
    const present = routesIn(text);
    const routes = present && coming ? spanning(present, coming) : (present ?? coming);
    if (routes) await writeMaintenance(container, owner, maintenance, routes, texts[index]);
  });
  await Promise.all(carried);
  return maintenance !== undefined;
}
