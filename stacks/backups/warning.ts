import { fileVolumesOf } from "../components/index.ts";
import type { Environment } from "../description/environment.ts";

const NOT_PRODUCTION =
  /(^|[-_])(stag(e|ing)|test(ing)?|qa|uat|demo|dev(elopment)?|previews?|sandbox)\d*($|[-_])/i;

/** A warning for what looks like a production, keeps data on its host, and has no scheduled backups. */
export function unprotectedData(environment: Environment): string[] {
  const { id, allowDataLoss, backups, isDev, isEdgeOnly, postgres, preview, valkey, workers } = environment;
  if (backups !== undefined || allowDataLoss || isDev || isEdgeOnly || preview || NOT_PRODUCTION.test(id))
    return [];
  const kept = [
    ...(typeof postgres === "object" ? ["the database"] : []),
    ...(valkey !== "external" && Object.keys(workers).length > 0 ? ["the queues"] : []),
    ...fileVolumesOf(environment).flatMap(({ backup, setting }) => (backup ? [setting] : [])),
  ];
  if (kept.length === 0) return [];
  const list = new Intl.ListFormat("en-GB").format(kept);
  return [
    `${id} has no scheduled backups, so a lost host would take ${list} with it. Set backups (docs/scheduled-backups.md), or backups: false if you take your own.`,
  ];
}
