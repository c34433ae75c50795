import type { Environment } from "../description/environment.ts";
import type { NetworkKey, Role } from "../names.ts";
import { componentsOf } from "./index.ts";

const APP_NETWORKS = [
  { key: "app", role: "app", internal: true },
  { key: "data", role: "valkey", internal: true },
] as const;

/** Of the 253 addresses in a small network. The rest are for tasks, scrapers and the user's own containers. */
const MOST_CONTAINERS = 230;

/** Those that share a block of addresses. Undefined for a swarm's overlays, and where two releases would not fit. */
export function smallNetworksOf(environment: Environment): NetworkKey[] | undefined {
  const containers = componentsOf(environment).reduce((sum, { replicas }) => sum + 2 * replicas, 0);
  if (environment.swarm || containers > MOST_CONTAINERS) return undefined;
  return networksOf(environment).map(({ key }) => key);
}

export function networksOf({
  app,
  accessories,
  alerts,
  backups,
  join,
}: Environment): { key: NetworkKey; role: Role; internal?: true }[] {
  const all = Object.values(accessories);
  return [
    ...(join ? [] : [{ key: "public", role: "edge" } as const]),
    ...(app ? APP_NETWORKS : []),
    // Always there, so that declaring a scraper restarts nothing. Docker resolves a name on the shared
    // network that sorts first, so "app" before "metrics" keeps requests and the edge's proof off this one.
    { key: "metrics", role: "edge", internal: true },
    ...(backups?.repository || alerts || [app, ...all].some((each) => each?.outbound)
      ? [{ key: "outbound", role: "app" } as const]
      : []),
    ...(all.length > 0 ? [{ key: "accessories", role: "accessory", internal: true } as const] : []),
  ];
}
