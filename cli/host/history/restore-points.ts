/** A restore point is a moment just before a release's migration, by the clock of Postgres's host. */
import { walConfig } from "../../../stacks/backups/agent.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import type { Entry } from "./ledger.ts";

/** The point as `restore --at` takes it, unless the log does not reach back to it. */
export function offeredPoint(
  environment: Environment,
  point: string | undefined,
  now: number,
): string | undefined {
  const wal = walConfig(environment);
  if (!point || !wal || now - Date.parse(point) > wal.keepMs) return undefined;
  return point.replace("T", " ").replace("Z", "");
}

/**
 * Of the releases after the one with this ID, the earliest whose migration changed the schema. Undefined if another
 * release had by then served on another schema, as its point would then not bring back this one's. Entries are newest first.
 */
export function firstSchemaChange(
  entries: readonly Entry[],
  id: string,
  schemaNow: string,
): Entry | undefined {
  const index = entries.findIndex((entry) => entry.id === id);
  const wanted = entries[index]?.schema;
  const since = entries.slice(0, Math.max(index, 0)).reverse();
  const position = since.findIndex(({ schemaBefore }, at) => {
    // One that never served has no schema of its own. It left the next one that anything saw.
    const seen = since.slice(at).flatMap((entry) => [entry.schemaBefore, entry.schema]);
    return schemaBefore && schemaBefore !== (seen.slice(1).find(Boolean) ?? schemaNow);
  });
  const found = since[position];
  const servedBefore = since.slice(0, position).findLast(({ schema }) => schema)?.schema ?? wanted;
  return found?.schemaBefore === wanted || servedBefore === wanted ? found : undefined;
}

/** The lines that follow a sentence which ends in a colon. */
export function restoreAdvice({ id }: Environment, at: string): string[] {
  return [
    `  firsthop restore ${id} --at "${at}"`,
    "Writes since that moment (UTC) are then lost. With --into NAME, it is loaded beside the live database instead.",
  ];
}
