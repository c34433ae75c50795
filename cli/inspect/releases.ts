import { roughly } from "../../agent/text.ts";
import type { ReleaseRecord } from "../host/history/read.ts";
import { table } from "../terminal/text.ts";

export function renderReleases(id: string, releases: readonly ReleaseRecord[], now: number): string {
  if (releases.length === 0)
    return `The host has no record of a release of ${id}. The next deploy begins one.`;
  return table([
    ["RELEASE", "WHEN (UTC)", "AGO", "COMMIT", "OUTCOME", "KEPT", "IMAGE"],
    ...releases.map((release) => [
      release.id,
      release.at.slice(0, 16).replace("T", " "),
      roughly(now - Date.parse(release.at)),
      release.commit ?? "-",
      release.isRollback ? `${release.outcome} (rollback)` : release.outcome,
      [release.keptAs && "image", release.hasLogs && "logs"].filter(Boolean).join(", ") || "-",
      release.image,
    ]),
  ]);
}
