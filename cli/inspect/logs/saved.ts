import { LABELS } from "../../../stacks/names.ts";
import type { ReleaseRecord } from "../../host/history/read.ts";
import { readSavedLogs, type SavedLine } from "../../host/history/saved-logs.ts";
import type { Host } from "../../host/host.ts";
import { groupsOf, isCalled } from "../../host/locate.ts";
import { Failure } from "../../terminal/failure.ts";

export interface Range {
  readonly sinceMs?: number;
  readonly tail?: number;
}

/** The lines of a release whose containers are gone, picked as live ones are. */
export async function savedLines(
  host: Host,
  { id, hasLogs }: ReleaseRecord,
  target: string | undefined,
  { sinceMs, tail }: Range,
): Promise<SavedLine[]> {
  const { docker, environment } = host;
  if (!hasLogs) {
    throw new Failure(
      `The host has no logs of the release ${id}. "firsthop releases ${environment.id}" says which it has kept.`,
    );
  }
  const [all, { SystemTime }] = await Promise.all([readSavedLogs(docker, host, id), docker.info()]);
  const named = ({ container, role }: SavedLine) => ({
    Id: container,
    Names: [`/${environment.name}-${container}`],
    Labels: { [LABELS.role]: role },
  });
  const meant = all.filter((line) => isCalled(environment, named(line), target));
  if (meant.length === 0 && all.length > 0) {
    const choices = [...new Set(all.flatMap((line) => groupsOf(environment, named(line))))].join(", ");
    throw new Failure(`The release ${id} has no lines of ${JSON.stringify(target)}. Use one of: ${choices}.`);
  }
  const earliest = sinceMs ? Date.parse(SystemTime) - sinceMs : 0;
  const recent = meant.filter(({ time }) => Date.parse(time) >= earliest);
  const counts = new Map<string, number>();
  const isInTail = ({ container }: SavedLine) => {
    const count = (counts.get(container) ?? 0) + 1;
    counts.set(container, count);
    return count <= (tail ?? Infinity);
  };
  return recent.toReversed().filter(isInTail).toReversed();
}
