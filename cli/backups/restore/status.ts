/** What `status` says of restores. */

import type { Host } from "../../host/host.ts";
import { awaitedRestore } from "../awaiting.ts";
import { cutShortRestore, isKept, KEPT_MS, readRecords } from "./records.ts";

export interface RestoreStatus {
  /** How to go on, if one was cut short. */
  readonly cutShort: string | null;
  /** Why the app stays stopped until one has run, if it does. */
  readonly awaited: string | null;
  /** Newest first. */
  readonly replaced: readonly { id: string; at: string; by: string; parts: string[]; keptUntil: string }[];
}

export async function restoreStatus(host: Host): Promise<RestoreStatus> {
  const { docker } = host.runtime;
  const [cutShort = null, awaited = null, records] = await Promise.all([
    cutShortRestore(docker, host),
    awaitedRestore(docker, host.owner),
    readRecords(docker, host.owner),
  ]);
  const replaced = records.filter(isKept).map(({ id, at, title, slots }) => ({
    id,
    at,
    by: title,
    parts: slots.map(({ name }) => name),
    keptUntil: new Date(Date.parse(at) + KEPT_MS).toISOString(),
  }));
  return { cutShort, awaited, replaced };
}

export function describeRestores(environment: string, { replaced }: RestoreStatus): string[] {
  return replaced.map(
    ({ id, at, by, parts, keptUntil }) =>
      `Replaced at ${at} by ${by}, and kept until ${keptUntil.slice(0, 10)}: ${parts.join(", ")}. "firsthop restore ${environment} --undo ${id}" puts it back.`,
  );
}
