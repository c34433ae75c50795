/** What Valkey and Postgres have in common. */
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

/** Terraform's urlencode is for query strings, where a space becomes a plus. */
export function inUrl(name: string): string {
  return expression(`replace(urlencode(${secret(name)}), "+", "%20")`);
}
