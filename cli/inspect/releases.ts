import { roughly } from "../../agent/text.ts";
import { readLedger } from "../host/history/ledger.ts";
import { type ReleaseRecord, readHistory } from "../host/history/read.ts";
import { offeredPoint } from "../host/history/restore-points.ts";
import type { Host } from "../host/host.ts";
import { table } from "../terminal/text.ts";

interface Listed extends ReleaseRecord {
  /** For `restore --at`: the moment just before its migration, while the log reaches back to it. */
  readonly restorePoint?: string;
}

export async function listReleases({ docker, environment }: Host, now: number): Promise<Listed[]> {
  const [releases, { entries }] = await Promise.all([
    readHistory(docker, environment),
    readLedger(docker, environment),
  ]);
  return releases.map((release) => {
    const point = entries.find(({ id }) => id === release.id)?.restorePoint;
    return { ...release, restorePoint: offeredPoint(environment, point, now) };
  });
}

export function renderReleases(id: string, releases: readonly Listed[], now: number): string {
  if (releases.length === 0)
    return `The host has no record of a release of ${id}. The next deploy begins one.`;
  const hasPoints = releases.some(({ restorePoint }) => restorePoint);
  const ifPoints = (cell: string) => (hasPoints ? [cell] : []);
  const rows = table([
    [
      "RELEASE",
      "WHEN (UTC)",
      "AGO",
      "COMMIT",
      "OUTCOME",
      "KEPT",
      ...ifPoints("RESTORE POINT (UTC)"),
      "IMAGE",
    ],
    ...releases.map((release) => [
      release.id,
      release.at.slice(0, 16).replace("T", " "),
      roughly(now - Date.parse(release.at)),
      release.commit ?? "-",
      release.isRollback ? `${release.outcome} (rollback)` : release.outcome,
      [release.keptAs && "image", release.hasLogs && "logs"].filter(Boolean).join(", ") || "-",
      ...ifPoints(release.restorePoint ?? "-"),
      release.image,
    ]),
  ]);
  if (!hasPoints) return rows;
  return `${rows}\n\nA restore point is the moment just before a release's migration, for: firsthop restore ${id} --at "POINT"`;
}
