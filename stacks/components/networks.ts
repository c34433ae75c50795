import type { Environment } from "../description/environment.ts";
import type { NetworkKey, Role } from "../names.ts";

export function networksOf({ app }: Environment): { key: NetworkKey; role: Role; internal?: true }[] {
  return [
    { key: "public", role: "edge" },
    { key: "app", role: "app", internal: true },
    { key: "data", role: "valkey", internal: true },
    // Always there, so that declaring a scraper restarts nothing. Docker resolves a name on the shared
    // network that sorts first, so "app" before "metrics" keeps requests and the edge's proof off this one.
    { key: "metrics", role: "edge", internal: true },
    ...(app.outbound ? [{ key: "outbound", role: "app" } as const] : []),
  ];
}
