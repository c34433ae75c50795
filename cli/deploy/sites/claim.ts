/** A site's place on its edge, taken before its routes are written. */

import type Docker from "dockerode";
import { guestNetwork } from "../../../stacks/names.ts";
import type { StepContext, StepInput } from "../../../stacks/steps.ts";
import type { Site } from "../../../traefik/sites.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import { runningEdges } from "../../host/engine/containers.ts";
import { waitUntilHealthy } from "../../host/engine/health.ts";
import { capabilitiesAt, refuseUnfitEdge } from "../../host/sites/joining.ts";
import { Register } from "../../host/sites/register.ts";
import { log } from "../../terminal/log.ts";
import type { Deploy } from "../deploy.ts";
import { connectEdge, disconnectEdge } from "./connection.ts";
import type { SiteEdge } from "./edge.ts";

const START_MS = 60_000;

/** Until one of these is called, the site has its old domains and its new. */
export interface Claim {
  keep(): Promise<unknown>;
  undo(): Promise<unknown>;
}

export async function claim(
  docker: Docker,
  edge: SiteEdge,
  { owner }: StepContext,
  site: Site,
): Promise<Claim> {
  // Only an edge on one host has a register.
  const container = edge.containers[0] as Docker.Container;
  const register = Register.inside(docker, edge.owner, container);
  const capabilities = await capabilitiesAt(container, site);
  const others = (sites: readonly Site[]) => sites.filter(({ name }) => name !== site.name);
  let before: Site | undefined | null = null;
  const held = await register.change((sites) => {
    const own = sites.find(({ name }) => name === site.name);
    if (before === null) before = own;
    refuseUnfitEdge(site, owner.join, capabilities, sites);
    return [...others(sites), { ...site, domains: [...new Set([...site.domains, ...(own?.domains ?? [])])] }];
  });
  for (const { name } of edge.sitesToConnect(held)) await connectEdge(docker, container, guestNetwork(name));

  const settle = (own?: Site | null) => register.change((sites) => [...others(sites), ...(own ? [own] : [])]);
  const isExact = held.some(
    ({ name, domains }) => name === site.name && domains.length === site.domains.length,
  );
  return {
    keep: async () => isExact || settle(site),
    undo: () => (before ? settle(before) : edge.withdraw(settle)),
  };
}

/** A new edge has its guests' routes, from the volume, and none of their networks. */
export async function rejoin({ docker }: Deploy, { owner }: StepInput<"rejoin">): Promise<void> {
  const [edge] = await runningEdges([docker], owner);
  // The wait for the servers says why there is none, and the switch then connects it.
  if (!edge) return;
  const register = Register.inside(docker, owner.name, edge);
  const guests = await register.guests().catch(async () => {
    await waitUntilHealthy(edge, START_MS);
    return register.guests();
  });
  if (guests.length === 0) return;
  for (const { name } of guests) await unlessMissing(connectEdge(docker, edge, guestNetwork(name)));
  const staying = (await register.guests()).map(({ name }) => name);
  for (const { name } of guests.filter((guest) => !staying.includes(guest.name)))
    await disconnectEdge(docker, edge.id, guestNetwork(name));
  log(`Traefik serves its guests again: ${staying.join(", ")}`);
}
