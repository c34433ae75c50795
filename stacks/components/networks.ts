import type { Environment } from "../description/environment.ts";
import type { NetworkKey, Role } from "../names.ts";

export function networksOf({
  app,
  accessories,
  join,
}: Environment): { key: NetworkKey; role: Role; internal?: true }[] {
  const all = Object.values(accessories);
  return [
    ...(join ? [] : [{ key: "public", role: "edge" } as const]),
    { key: "app", role: "app", internal: true },
    { key: "data", role: "valkey", internal: true },
    // Always there, so that declaring a scraper restarts nothing. Docker resolves a name on the shared
    // network that sorts first, so "app" before "metrics" keeps requests and the edge's proof off this one.
    { key: "metrics", role: "edge", internal: true },
    ...([app, ...all].some(({ outbound }) => outbound) ? [{ key: "outbound", role: "app" } as const] : []),
    ...(all.length > 0 ? [{ key: "accessories", role: "accessory", internal: true } as const] : []),
  ];
}
