/** Which scheduled backup an operator means. */
import { z } from "zod";
import { isoSeconds, type StoredBackup } from "../../../agent/backups/catalog.ts";
import { parseDuration } from "../../../middleware/env.ts";
import { Failure } from "../../terminal/failure.ts";

export interface Choice {
  readonly of?: string | undefined;
  readonly before?: Date | undefined;
}

/**
 * Newest first. A backup that is in both places is read from the repository. The host's own count only if they continue
 * a series there: a new host may have backed up its empty database while the repository was out of reach.
 */
export function mergePlaces<T extends StoredBackup>(local: readonly T[], remote: readonly T[]): T[] {
  const onlyLocal = local.filter(({ of, series, startedAt }) => {
    const theirs = remote.filter((each) => each.of === of);
    const sameSeries = theirs.filter((each) => each.series === series);
    return (
      (theirs.length === 0 || sameSeries.length > 0) &&
      !sameSeries.some((each) => each.startedAt === startedAt)
    );
  });
  return [...remote, ...onlyLocal].sort((a, b) => b.endedAt.localeCompare(a.endedAt));
}

/** The backups of one environment, or why there are none. */
export function backupsOf<T extends StoredBackup>(all: readonly T[], name: string): T[] | string {
  const own = all.filter(({ of }) => of === name);
  const others = [...new Set(all.map(({ of }) => of))].sort();
  if (own.length > 0) return own;
  return `The repository has no backup of ${name}${others.length > 0 ? `. For another environment's, pass --of with one of: ${others.join(", ")}` : " yet"}.`;
}

/** One that was still being taken at `before` may hold what happened then, so it does not count. */
export function choose<T extends StoredBackup>(
  all: readonly T[],
  ownName: string,
  { of = ownName, before }: Choice,
): T {
  const own = backupsOf(all, of);
  if (typeof own === "string") throw new Failure(own);
  const found = own.find(({ endedAt }) => !before || Date.parse(endedAt) <= before.getTime());
  if (found) return found;
  throw new Failure(
    `No backup of ${of} had ended by ${isoSeconds(Number(before))}. The oldest ended at ${own.at(-1)?.endedAt}. Give a later time.`,
  );
}

const TIME =
  /^(\d{4}-\d\d-\d\d)(?:(?:T| +)(\d\d:\d\d)(:\d\d(?:\.\d+)?)?)? *(?:Z|UTC|([+-]\d\d)(?::?(\d\d))?)?$/;

/** A time with no zone is in UTC, as the list of backups is. A duration counts back from `now`. */
export function parseTime(flag: string, written: string, now = Date.now()): Date {
  const text = written.trim();
  const agoMs = /\D/.test(text) && parseDuration(text.toLowerCase());
  if (agoMs) return new Date(now - agoMs);
  const [, day, time = "00:00", seconds = ":00", hours, minutes = "00"] = TIME.exec(text.toUpperCase()) ?? [];
  const exact = `${day}T${time}${seconds}${hours ? `${hours}:${minutes}` : "Z"}`;
  if (z.iso.datetime({ offset: true }).safeParse(exact).success) return new Date(exact);
  throw new Failure(
    `${flag} ${JSON.stringify(written)} is not a time. Write it like "2026-03-02 14:05" (UTC), 2026-03-02T15:05+01:00, or 3h for three hours ago.`,
  );
}

export function parseChoice({ of, before }: { of?: string; before?: string }, now = Date.now()): Choice {
  return {
    of: of?.trim().toLowerCase(),
    before: before === undefined ? undefined : parseTime("--before", before, now),
  };
}
