/** Which pieces of the write-ahead log a restore replays. */
import type { StoredBackup } from "../../agent/backups/catalog.ts";
import { type Piece, type Replay, replaysOf, spansOf } from "../../agent/wal/pieces.ts";
import { describeSpans, moment } from "../../agent/wal/status.ts";

/** The replay that reaches furthest. The earlier list wins a tie, and in one list the newer base backup. */
export function newestReplay(...places: (readonly Piece[])[]): Replay | undefined {
  return places.flatMap((pieces) => replaysOf(pieces).reverse()).sort((a, b) => b.to - a.to)[0];
}

/**
 * For a host whose own data is new and empty: the log of the lost data, if it reaches past the last backup. This host
 * may have logged its empty database, under a series of its own.
 */
export function replayAfter(
  backup: StoredBackup | undefined,
  onHost: readonly Piece[],
  inRepository: readonly Piece[],
): Replay | undefined {
  if (!backup) return newestReplay(inRepository) ?? newestReplay(onHost);
  const ofSeries = (pieces: readonly Piece[]) => pieces.filter(({ series }) => series === backup.series);
  const replay = newestReplay(ofSeries(onHost), ofSeries(inRepository));
  return replay && replay.to > Date.parse(backup.startedAt) ? replay : undefined;
}

/** Why no replay reaches `at`, which is undefined for the newest commit. */
export function outsideTheSpans(
  name: string,
  at: number | undefined,
  ...places: (readonly Piece[])[]
): string {
  const spans = places.flatMap(spansOf).sort((a, b) => a.from - b.from);
  const [first] = spans;
  const last = Math.max(...spans.map(({ to }) => to));
  const backups = '"firsthop backups" lists the backups, and --from-repository --before restores one.';
  if (!first || at === undefined)
    return `No write-ahead log of ${name} has been kept yet, so nothing was changed. ${backups}`;
  const [where, fix] =
    at > last
      ? ["is later than the log reaches", "--at latest restores its newest commit."]
      : [at < first.from ? "is before the log begins" : "is in a gap of the log", backups];
  const kept = places
    .map(spansOf)
    .filter((each) => each.length > 0)
    .map(describeSpans);
  return `${moment(at)} UTC ${where}, so nothing was changed. The log covers ${[...new Set(kept)].join(", and ")}. ${fix}`;
}
