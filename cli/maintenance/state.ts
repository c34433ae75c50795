/** Whether an environment is in maintenance, for `status` and for the command itself. */

import { exactly, roughly } from "../../agent/text.ts";
import { maintenanceIn, pageOf } from "../../traefik/maintenance.ts";
import type { Host } from "../host/host.ts";
import { readMaintenanceFile, servedPage } from "./edge-files.ts";
import { edgesOn } from "./edges.ts";

export interface MaintenanceStatus {
  readonly since: string;
  readonly retryAfterSeconds: number;
  readonly allow: readonly string[];
  readonly hasOwnPage: boolean;
  /** Of the edges that run within reach: how many let everyone in, and how many refuse without the page. */
  readonly openEdges: number;
  readonly edgesWithoutPage: number;
}

/** Null while it is off. */
export async function maintenanceStatus({ runtime, owner }: Host): Promise<MaintenanceStatus | null> {
  const edges = await edgesOn(await runtime.engines(), owner);
  const readings = await Promise.all(
    edges.map(async ({ container }) => {
      const asked = maintenanceIn(await readMaintenanceFile(container, owner));
      return { asked, lacksPage: asked && (await servedPage(container, owner)) !== pageOf(asked) };
    }),
  );
  const maintenance = readings.find(({ asked }) => asked)?.asked;
  if (!maintenance) return null;
  const { page, ...shown } = maintenance;
  return {
    ...shown,
    hasOwnPage: page !== undefined,
    openEdges: readings.filter(({ asked }) => !asked).length,
    edgesWithoutPage: readings.filter(({ lacksPage }) => lacksPage).length,
  };
}

export function* maintenanceProblems(id: string, status: MaintenanceStatus): Generator<string> {
  const fix = `Run "firsthop maintenance ${id} on" again, or "off".`;
  if (status.openEdges > 0) yield `Maintenance is off on ${status.openEdges} of the edges. ${fix}`;
  if (status.edgesWithoutPage > 0) yield `Visitors get the 503 without its page. ${fix}`;
}

export function describeVisits({ hasOwnPage, retryAfterSeconds, allow }: MaintenanceStatus): string {
  const page = hasOwnPage ? "your page" : "the standard page";
  const allowed = allow.length > 0 ? `Let in: ${allow.join(", ")}.` : "Nobody is let in.";
  return `Visitors get 503 with ${page}, and are told to retry after ${exactly(retryAfterSeconds * 1000)}. ${allowed}`;
}

export function describeMaintenance(status: MaintenanceStatus, now: number): string {
  return `Maintenance has been on for ${roughly(now - Date.parse(status.since))}. ${describeVisits(status)}`;
}
