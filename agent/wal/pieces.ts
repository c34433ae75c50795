/**
 * What is kept of Postgres's write-ahead log, and which moments that can bring back. A position in the log (LSN) counts
 * its bytes. Times are in milliseconds since 1970, since a restore is that exact.
 */

/** As firsthop's `initdb` sets it. */
export const SEGMENT_BYTES = 2 ** 24;

export const segmentStart = (lsn: number) => lsn - (lsn % SEGMENT_BYTES);

/** A base backup, or about an hour of the log. It is one folder on the host, and one snapshot in the repository. */
export interface Piece {
  readonly id: string;
  readonly kind: "base" | "log";
  /** When the unbroken run of log that it belongs to began. A gap or a restore begins another. */
  readonly chain: number;
  /** The series of backups that the host was adding to. */
  readonly series: string;
  /** Postgres's system identifier, major version and image. */
  readonly cluster: string;
  readonly major: number;
  readonly image: string;
  /** The log that it holds. For a base backup, the log that must be replayed before its data is whole. */
  readonly from: number;
  readonly to: number;
  readonly startedAt: number;
  /** Every commit up to this moment lies before `to`. */
  readonly at: number;
  /** Before compression. */
  readonly bytes: number;
  /** restic's ID, in the repository. */
  readonly snapshot?: string;
}

export interface Span {
  readonly from: number;
  readonly to: number;
}

/** A base backup with the log that follows it without a gap. Any moment of its span can be restored. */
export interface Replay extends Span {
  readonly base: Piece;
  readonly logs: readonly Piece[];
}

/** The hour that is still growing is uploaded again and again. Only its fullest copy counts. */
export function fullest(pieces: readonly Piece[]): Piece[] {
  const inOrder = pieces.toSorted((a, b) => a.chain - b.chain || a.to - b.to || a.at - b.at);
  return [...new Map(inOrder.map((piece) => [piece.id, piece])).values()];
}

/** Oldest first. */
export function replaysOf(all: readonly Piece[]): Replay[] {
  const pieces = fullest(all);
  const replays = pieces
    .filter(({ kind }) => kind === "base")
    .flatMap((base) => {
      const logs = [];
      let reached = base.from;
      for (const piece of pieces) {
        const follows = piece.kind === "log" && piece.chain === base.chain && piece.from <= reached;
        if (!follows || piece.to <= reached) continue;
        logs.push(piece);
        reached = piece.to;
      }
      if (reached < base.to) return [];
      return { base, logs, from: base.at, to: Math.max(base.at, logs.at(-1)?.at ?? 0) };
    });
  return replays.sort((a, b) => a.from - b.from);
}

/** The moments that can be restored, oldest first. Between two spans lies a gap. */
export function spansOf(pieces: readonly Piece[]): Span[] {
  const spans: Span[] = [];
  for (const { from, to } of replaysOf(pieces)) {
    const last = spans.at(-1);
    if (last && from <= last.to) spans[spans.length - 1] = { from: last.from, to: Math.max(last.to, to) };
    else spans.push({ from, to });
  }
  return spans;
}

/** The shortest way to a moment, if there is one. */
export function replayTo(pieces: readonly Piece[], at: number): Replay | undefined {
  const replay = replaysOf(pieces).findLast(({ from, to }) => from <= at && at <= to);
  if (!replay) return undefined;
  const last = replay.logs.findIndex((log) => log.at >= at && log.to >= replay.base.to);
  return { ...replay, logs: last < 0 ? replay.logs : replay.logs.slice(0, last + 1) };
}

/** The pieces that no moment since `cutoff` needs. The newest replay stays, however old it is. */
export function unwantedPieces(pieces: readonly Piece[], cutoff: number): Piece[] {
  const replays = replaysOf(pieces);
  const isWanted = (replay: Replay, index: number) => {
    const later = replays.slice(index + 1);
    const isReplaced = later.some(({ from, to }) => from <= cutoff && to >= replay.to);
    return later.length === 0 || (replay.to >= cutoff && !isReplaced);
  };
  const needed = new Set(replays.filter(isWanted).flatMap(({ base, logs }) => [base, ...logs]));
  const current = new Set(fullest(pieces));
  return pieces.filter((piece) => !current.has(piece) || (piece.at < cutoff && !needed.has(piece)));
}

/** When the newest chain began, if that was because log was lost. After a restore the cluster is another. */
export function lastGap(pieces: readonly Piece[]): number | undefined {
  const inOrder = fullest(pieces);
  const newest = inOrder.at(-1);
  const before = inOrder.findLast(({ chain }) => chain !== newest?.chain);
  return before && before.cluster === newest?.cluster ? newest.chain : undefined;
}
