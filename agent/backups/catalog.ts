/** Finds the backups among restic's snapshots. */
import { MANIFEST_FILE, TAGS } from "./format.ts";

/** As `restic snapshots --json` has it. */
export interface Snapshot {
  readonly id: string;
  readonly time: string;
  readonly hostname?: string;
  readonly paths: readonly string[];
  readonly tags?: readonly string[];
  readonly summary?: { readonly total_bytes_processed: number };
}

export interface StoredBackup {
  /** The name of the environment that it is of. */
  readonly of: string;
  readonly series: string;
  readonly startedAt: string;
  readonly endedAt: string;
  readonly bytes: number;
  /** restic's ID for each file and tree, in the order that they were stored. */
  readonly snapshots: Readonly<Record<string, string>>;
}

export const isoSeconds = (ms: number) => new Date(ms - (ms % 1000)).toISOString().replace(".000", "");

export function tagOf({ tags = [] }: Snapshot, prefix: string): string {
  return tags.find((each) => each.startsWith(prefix))?.slice(prefix.length) ?? "";
}

export const runOf = (snapshot: Snapshot) => `${tagOf(snapshot, TAGS.owner)} ${tagOf(snapshot, TAGS.run)}`;

/** Newest first. A run with no manifest did not finish, and is no backup. Where it stored a path twice, the later counts. */
export function backupsIn(snapshots: readonly Snapshot[]): StoredBackup[] {
  const inOrder = snapshots.toSorted((a, b) => Date.parse(a.time) - Date.parse(b.time));
  const runs = Map.groupBy(inOrder, runOf);
  return inOrder.toReversed().flatMap((manifest) => {
    const [of, run] = [tagOf(manifest, TAGS.owner), tagOf(manifest, TAGS.run)];
    if (manifest.paths[0] !== `/${MANIFEST_FILE}` || !of || !/^\d{1,11}-/.test(run)) return [];
    const byPath = new Map(
      runs.get(runOf(manifest))?.flatMap((each) => each.paths.map((path) => [path.slice(1), each])),
    );
    return {
      of,
      series: manifest.hostname ?? "",
      startedAt: isoSeconds(Number.parseInt(run, 10) * 1000),
      endedAt: isoSeconds(Date.parse(manifest.time)),
      bytes: [...new Set(byPath.values())].reduce(
        (sum, { summary }) => sum + (summary?.total_bytes_processed ?? 0),
        0,
      ),
      snapshots: Object.fromEntries([...byPath].map(([path, { id }]) => [path, id])),
    };
  });
}

export const snapshotIds = ({ snapshots }: StoredBackup) => [...new Set(Object.values(snapshots))];
