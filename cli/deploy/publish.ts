/** Puts a site's routes in force, or leaves the old ones. */
import type Docker from "dockerode";
import type { StepContext } from "../../stacks/steps.ts";
import { GATE_PREFIX } from "../../traefik/gate.ts";
import { splitServed } from "../../traefik/maintenance.ts";
import type { Routes } from "../../traefik/routes.ts";
import { type RouteDifference, routeDifferences } from "../../traefik/served.ts";
import { routesText, servedFor } from "../../traefik/written.ts";
import { RELOAD_TIMEOUT_MS, servedRoutes, strangersFiles, writeRoutesFile } from "../host/engine/edge.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { Register } from "../host/sites/register.ts";
import { poll } from "../system/poll.ts";
import { Failure } from "../terminal/failure.ts";

/** `before` has each edge's routes file as it was. */
export async function publish(
  docker: Docker,
  edges: readonly Docker.Container[],
  context: StepContext,
  routes: Routes,
  before: readonly string[],
): Promise<void> {
  const { owner } = context;
  const write = async (edge: Docker.Container, text: string) => {
    const files = await writeRoutesFile(edge, owner, text);
    if (!owner.join) await removeStrangers(docker, edge, context, files, text.includes(GATE_PREFIX));
  };
  const serve = async (edge: Docker.Container) => {
    await write(edge, routesText(owner, routes));
    let differences: RouteDifference[] = [];
    await poll(RELOAD_TIMEOUT_MS, async () => {
      const served = servedFor(owner, await servedRoutes(edge));
      differences = routeDifferences(routes, splitServed(owner.name, served).rest);
      return differences.length === 0;
    });
    return differences;
  };
  const lacking = (await Promise.all(edges.map(serve))).flat();
  if (lacking.length === 0) return console.info("Traefik serves the new routes");
  await Promise.all(edges.map((edge, index) => write(edge, before[index] ?? "")));
  const log = owner.join ? `The log of ${owner.join}'s edge` : "Its log";
  throw new Failure(
    `Traefik did not take the new routes (${lacking.map(({ path }) => path).join(", ")}). ${log} says why.`,
  );
}

/** The guests are read after the files were listed. One claims before it writes, so none is taken for a stranger. */
async function removeStrangers(
  docker: Docker,
  edge: Docker.Container,
  { owner, site }: StepContext,
  files: readonly string[],
  hasGate: boolean,
): Promise<void> {
  if (strangersFiles(files, [owner], hasGate).length === 0) return;
  const guests = site ? await Register.inside(docker, owner.name, edge).guests() : [];
  const sites = [owner, ...guests.map(({ name }) => ({ name, join: owner.name }))];
  const strangers = strangersFiles(files, sites, hasGate);
  if (strangers.length > 0) await execOrFail(edge, ["rm", "-rf", ...strangers]);
}
