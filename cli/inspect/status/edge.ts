/** Whom an environment shares its edge with. */
import type Docker from "dockerode";
import { guestNetwork } from "../../../stacks/names.ts";
import { isGuest } from "../../../traefik/sites.ts";
import type { Host } from "../../host/host.ts";
import { Register } from "../../host/sites/register.ts";

export interface GuestStatus {
  readonly name: string;
  readonly environment: string;
  readonly domains: readonly string[];
  /** Whether Traefik is on its network. */
  readonly isConnected: boolean;
}

export interface Sharing {
  /** For an owner whose Traefik is running. */
  readonly guests?: readonly GuestStatus[];
  /** For a guest. */
  readonly joined?: { readonly name: string; readonly isRunning: boolean; readonly isConnected: boolean };
}

export async function sharingOf(
  { runtime, environment, site }: Host,
  edge?: Docker.Container,
): Promise<Sharing> {
  const { join, name } = environment;
  const networks = edge && site ? (await edge.inspect()).NetworkSettings.Networks : {};
  const sites = edge && site ? await Register.inside(runtime.docker, join ?? name, edge).sites() : undefined;
  const guests = sites?.filter(isGuest).map(({ name, id, domains }) => ({
    ...{ name, environment: id, domains },
    isConnected: guestNetwork(name) in networks,
  }));
  if (!join) return { guests };
  const isConnected = guests?.some((guest) => guest.name === name && guest.isConnected) ?? false;
  return { joined: { name: join, isRunning: edge !== undefined, isConnected } };
}

export function* sharingProblems(id: string, { guests = [], joined }: Sharing): Generator<string> {
  const fix = `Run "firsthop drift ${id} --repair".`;
  for (const { name } of guests.filter(({ isConnected }) => !isConnected))
    yield `Traefik is not on the network of its guest ${name}. ${fix}`;
  if (joined?.isRunning === false) yield `The Traefik of ${joined.name}, which serves ${id}, is not running.`;
  else if (joined?.isConnected === false) yield `The Traefik of ${joined.name} does not serve ${id}. ${fix}`;
}

export function describeSharing({ guests = [], joined }: Sharing): string[] {
  return [
    ...(joined ? [`Edge: the Traefik of ${joined.name}`] : []),
    ...guests.map(({ name, domains }) => `Guest ${name}: ${domains.join(", ")}`),
  ];
}
