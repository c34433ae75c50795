/** What Valkey and Postgres have in common. */
import type { StorePart } from "../description/references.ts";
import { secret } from "../secrets/names.ts";
import { expression } from "../terraform/templates.ts";

export const OWN_BACKUPS = "which needs backups of its own";

/** Time to load an AOF or replay a log at start, and to flush at stop. */
export const STORE = {
  networks: ["data"],
  readOnly: true,
  startTimeoutMs: 300_000,
  stopTimeoutMs: 60_000,
  init: false,
} as const;

/** Templates for how a store is reached, as far as that is known. */
export type Connection = Partial<Record<StorePart, string>>;

export function withPassword(known: Connection, name: string, url: (address: string) => string): Connection {
  // Terraform's urlencode is for query strings, where a space becomes a plus.
  const inUrl = expression(`replace(urlencode(${secret(name)}), "+", "%20")`);
  const address = `${known.user}:${inUrl}@${known.host}:${known.port}`;
  return { ...known, password: expression(secret(name)), url: url(address) };
}
