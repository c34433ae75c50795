/** Finds the backups among restic's snapshots, and the one that an operator means. */
import { z } from "zod";
import { parseDuration } from "../../../middleware/env.ts";
import { MANIFEST_FILE, TAGS } from "../../../stacks/backups/format.ts";
import { Failure } from "../../terminal/failure.ts";

const snapshotsSchema = z.array(
  z.object({
    id: z.string(),
    time: z.string(),
    hostname: z.string().default(""),
    paths: z.array(z.string()),
    tags: z.array(z.string()).default([]),
    summary: z.object({ total_bytes_processed: z.number() }).optional(),
  }),
);

export interface StoredBackup {
  /** The name of the environment that it is of. */
  readonly of: string;
  readonly series: string;
  readonly startedAt: string;
  readonly endedAt: string;
  readonly bytes: number;
  /** restic's ID for each file. */
  readonly snapshots: Readonly<Record<string, string>>;
}

export interface Choice {
  readonly of?: string | undefined;
  readonly before?: Date | undefined;
}

const iso = (ms: number) => new Date(ms - (ms % 1000)).toISOString().replace(".000", "");

/** Newest first. A run with no manifest did not finish, and is no backup. */
export function backupsIn(json: string): StoredBackup[] {
  const snapshots = snapshotsSchema.parse(JSON.parse(json)).map((snapshot) => {
    const tag = (prefix: string) =>
      snapshot.tags.find((each) => each.startsWith(prefix))?.slice(prefix.length);
    return { ...snapshot, file: snapshot.paths[0]?.slice(1), of: tag(TAGS.owner), run: tag(TAGS.run) };
  });
  snapshots.sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  const runs = Map.groupBy(snapshots, ({ of, run }) => `${of} ${run}`);
  return snapshots.reverse().flatMap(({ file, of, run = "", hostname, time }) => {
    if (file !== MANIFEST_FILE || !of || !/^\d{1,11}-/.test(run)) return [];
    const files = runs.get(`${of} ${run}`) ?? [];
    return {
      of,
      series: hostname,
      startedAt: iso(Number.parseInt(run, 10) * 1000),
      endedAt: iso(Date.parse(time)),
      bytes: files.reduce((sum, { summary }) => sum + (summary?.total_bytes_processed ?? 0), 0),
      snapshots: Object.fromEntries(files.map((each) => [each.file, each.id])),
    };
  });
}

/** The backups of one environment, or why there are none. */
export function backupsOf(all: readonly StoredBackup[], name: string): StoredBackup[] | string {
  const own = all.filter(({ of }) => of === name);
  const others = [...new Set(all.map(({ of }) => of))].sort();
  if (own.length > 0) return own;
  return `The repository has no backup of ${name}${others.length > 0 ? `. For another environment's, pass --of with one of: ${others.join(", ")}` : " yet"}.`;
}

/** One that was still being taken at `before` may hold what happened then, so it does not count. */
export function choose(
  all: readonly StoredBackup[],
  ownName: string,
  { of = ownName, before }: Choice,
): StoredBackup {
  const own = backupsOf(all, of);
  if (typeof own === "string") throw new Failure(own);
  const found = own.find(({ endedAt }) => !before || Date.parse(endedAt) <= before.getTime());
  if (found) return found;
  throw new Failure(
    `No backup of ${of} had ended by ${iso(Number(before))}. The oldest ended at ${own.at(-1)?.endedAt}. Give a later time.`,
  );
}

const TIME = /^(\d{4}-\d\d-\d\d)(?:(?:T| +)(\d\d:\d\d)(:\d\d(?:\.\d+)?)?)? *(?:Z|UTC|([+-]\d\d):?(\d\d))?$/;

/** A time with no zone is in UTC, as the list of backups is. A duration counts back from `now`. */
export function parseChoice(options: { of?: string; before?: string }, now = Date.now()): Choice {
  const of = options.of?.trim().toLowerCase();
  if (options.before === undefined) return { of };
  const text = options.before.trim();
  const agoMs = /\D/.test(text) && parseDuration(text.toLowerCase());
  if (agoMs) return { of, before: new Date(now - agoMs) };
  const [, day, time = "00:00", seconds = ":00", hours, minutes] = TIME.exec(text.toUpperCase()) ?? [];
  const exact = `${day}T${time}${seconds}${hours ? `${hours}:${minutes}` : "Z"}`;
  if (z.iso.datetime({ offset: true }).safeParse(exact).success) return { of, before: new Date(exact) };
  throw new Failure(
    `--before ${JSON.stringify(options.before)} is not a time. Write it like "2026-03-02 14:05" (UTC), 2026-03-02T15:05+01:00, or 3h for three hours ago.`,
  );
}
