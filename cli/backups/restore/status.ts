/** What `status` says of restores. */

import type { Host } from "../../host/host.ts";
import { awaitedRestore } from "../awaiting.ts";
import { cutShortRestore, isKept, KEPT_MS, readRecords, undoCommand } from "./records.ts";

export interface RestoreStatus {
  /** How to go on, if one was cut short. */
  readonly cutShort: string | null;
  /** Why the app stays stopped until one has run, if it does. */
  readonly awaited: string | null;
  /** Newest first. */
  readonly replaced: readonly {
    id: string;
    at: string;
    by: string;
    parts: string[];
    keptUntil: string;
    undo: string;
  }[];
}

export async function restoreStatus(host: Host): Promise<RestoreStatus> {
  const { docker } = host.runtime;
  const [cutShort = null, awaited = null, records] = await Promise.all([
    cutShortRestore(docker, host),
    awaitedRestore(docker, host.owner),
    readRecords(docker, host.owner),
  ]);
  const replaced = records.filter(isKept).map(({ id, at, title, slots, upgrade }) => ({
    id,
    at,
    by: title,
    parts: slots.map(({ name }) => name),
    keptUntil: new Date(Date.parse(at) + KEPT_MS).toISOString(),
    undo: `${undoCommand(host.owner.id, { upgrade })} ${id}`,
  }));
  return { cutShort, awaited, replaced };
}

export function describeRestores({ replaced }: RestoreStatus): string[] {
  return replaced.map(
    ({ at, by, parts, keptUntil, undo }) =>
      `Replaced at ${at} by ${by}, and kept until ${keptUntil.slice(0, 10)}: ${parts.join(", ")}. "${undo}" puts it back.`,
  );
}
