/** How a guest leaves an edge. */

import type Docker from "dockerode";
import { isEdge, isRouted } from "../../../stacks/components/index.ts";
import { guestNetwork, LABELS, type Owner } from "../../../stacks/names.ts";
import type { StepContext, StepInput } from "../../../stacks/steps.ts";
import { servedFor } from "../../../traefik/written.ts";
import { listContainers, roleOf } from "../../host/engine/containers.ts";
import { connectionsTo, RELOAD_TIMEOUT_MS, readRoutesFile, servedRoutes } from "../../host/engine/edge.ts";
import { Register } from "../../host/sites/register.ts";
import { poll } from "../../system/poll.ts";
import type { Deploy } from "../deploy.ts";
import { disconnectEdge } from "./connection.ts";

const DRAIN_MS = 10_000;

/** Another environment's edge that is on a site's network. */
export interface Visited {
  readonly guest: Owner & { readonly join: string };
  readonly id?: string;
  readonly isRunning: boolean;
}

/** Those that are on its network, other than the one that is to serve it. Then it is moving from one to another. */
export async function formerEdges(docker: Docker, owner: Owner): Promise<Visited[]> {
  return (await visited(docker, owner)).filter(({ guest }) => guest.join !== owner.join);
}

export async function formerRoutes(docker: Docker, { guest, id, isRunning }: Visited): Promise<string> {
  return id && isRunning ? readRoutesFile(docker.getContainer(id), guest) : "";
}

async function visited(docker: Docker, owner: Owner): Promise<Visited[]> {
  const all = await docker.listContainers({ all: true, filters: { network: [guestNetwork(owner.name)] } });
  return all
    .filter((each) => isEdge(roleOf(each)) && each.Labels[LABELS.name] !== owner.name)
    .map(({ Id, Labels, State }) => ({
      guest: { ...owner, join: Labels[LABELS.name] as string },
      id: Id,
      isRunning: State === "running",
    }));
}

/** In a move to an edge of its own, it stays until that has the routes: the switch then takes it off. */
export async function leave({ docker }: Deploy, input: StepInput<"leave">): Promise<void> {
  const { owner, swarm } = input;
  const { name = owner.name } = input.former;
  if (owner.join || swarm || name !== owner.name)
    await leaveAll(docker, { ...input, owner: { ...owner, name } });
}

export async function leaveAll(docker: Docker, context: StepContext): Promise<void> {
  const { owner } = context;
  const edges = await visited(docker, owner);
  // Its edge may be gone, or new and not yet connected.
  if (owner.join && !edges.some(({ guest }) => guest.join === owner.join))
    edges.push({ guest: { ...owner, join: owner.join }, isRunning: false });
  for (const edge of edges) await leaveEdge(docker, context, edge);
}

export async function leaveEdge(
  docker: Docker,
  context: StepContext,
  edge: Visited,
  drainMs = DRAIN_MS,
): Promise<void> {
  const { guest, id, isRunning } = edge;
  const register = await Register.of(docker, context, guest.join);
  await register?.removeFilesOf(guest.name);
  if (id && isRunning) await drain(docker, docker.getContainer(id), guest, drainMs);
  // The claim goes first, so that an edge that is new just now does not connect after this.
  await register?.change((sites) => sites.filter(({ name }) => name !== guest.name));
  const connected = (await visited(docker, guest)).filter((each) => each.guest.join === guest.join);
  for (const each of connected) await disconnectEdge(docker, each.id as string, guestNetwork(guest.name));
}

async function drain(docker: Docker, edge: Docker.Container, guest: Owner, drainMs: number): Promise<void> {
  const replicas = await listContainers(docker, guest, isRouted);
  const addresses = replicas.flatMap(
    ({ NetworkSettings }) => NetworkSettings.Networks[guestNetwork(guest.name)]?.IPAddress || [],
  );
  const isDropped = async () =>
    Object.keys(servedFor(guest, await servedRoutes(edge)).routers ?? {}).length === 0;
  await poll(RELOAD_TIMEOUT_MS, isDropped);
  await poll(drainMs, async () => (await connectionsTo(edge, addresses)).length === 0);
}
