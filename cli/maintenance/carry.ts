/** Carries maintenance over a change of the routes. */
import { type Maintenance, maintenanceIn, spanning } from "../../traefik/maintenance.ts";
import { type Routes, routesIn } from "../../traefik/routes.ts";
import type { Deploy } from "../deploy/deploy.ts";
import { runningEdges } from "../host/engine/containers.ts";
import { readRoutesFile } from "../host/engine/edge.ts";
import type { TaskContext } from "../host/engine/task.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";
import {
  type Edge,
  ensurePageServer,
  readMaintenanceFile,
  removeMaintenance,
  writeMaintenance,
} from "./edge-files.ts";
import { edgesOn } from "./edges.ts";

/** Before a move to another edge. The old one's files may be gone by the switch, so the host's record keeps it meanwhile. */
export async function holdMaintenance({ before, environment, docker, store }: Deploy): Promise<void> {
  if (!before || before.environment.join === environment.join) return;
  const [edge] = await runningEdges([docker], before.environment);
  if (!edge) return;
  const maintenance = maintenanceIn(await readMaintenanceFile(edge, before.environment));
  if (maintenance || store.record.maintenance) await store.update({ maintenance });
}

/** `change` puts `routes` in force, or fails and leaves the old ones. No domain is open in between. */
export async function keepingMaintenance(
  { runtime, host: context, store }: Deploy,
  routes: Routes,
  change: () => Promise<void>,
): Promise<void> {
  const { owner } = context;
  const edges = await edgesOn(await runtime.edgeEngines(), owner);
  const brought = store.record.maintenance;
  await carryMaintenance(edges, context, routes, brought).catch((error) => {
    throw new Failure(`Maintenance could not be kept on for the new routes: ${reasonOf(error)}`);
  });
  try {
    await change();
    if (brought) await store.update({ maintenance: undefined });
  } finally {
    // The new release may have the routes by now, and must not be taken for a failed one.
    const isOn = await carryMaintenance(edges, context).catch((error) => log(reasonOf(error)));
    if (isOn) log(`Maintenance is still on. End it with "firsthop maintenance ${owner.id} off".`);
  }
}

/** If any edge is in maintenance, all are, a new one too: for their routes and for those `coming`. True if so. */
async function carryMaintenance(
  edges: readonly Edge[],
  context: TaskContext,
  coming?: Routes,
  brought?: Maintenance,
): Promise<boolean> {
  const { owner } = context;
  const texts = await Promise.all(edges.map(({ container }) => readMaintenanceFile(container, owner)));
  const maintenance = texts.map(maintenanceIn).find(Boolean) ?? brought;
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
