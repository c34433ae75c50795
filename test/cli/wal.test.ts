/** Which moments the kept write-ahead log can restore, what may go, and what `status` says of it. */
import { expect, test } from "vitest";
import { lastGap, replayTo, spansOf, unwantedPieces } from "../../agent/wal/pieces.ts";
import { isPostgresAway, segmentName } from "../../agent/wal/postgres.ts";
import { addressIn } from "../../agent/wal/remote.ts";
import { walStatus } from "../../agent/wal/status.ts";
import { parseTime } from "../../cli/backups/repository/choose.ts";
import { outsideTheSpans, replayAfter } from "../../cli/wal/choose.ts";

/** In these, a position in the log is also the time at which it was written. */
const piece = (kind, chain, from, to, more) => ({
  id: `${chain}-${kind}-${from}`,
  kind,
  chain,
  from,
  to,
  at: to,
  cluster: "a",
  series: "s",
  ...more,
});
const log = (...args) => piece("log", ...args);
const base = (...args) => piece("base", ...args);
const ids = (pieces) => pieces.map(({ id }) => id);

const FIRST = [log(1, 0, 100), base(1, 0, 10), log(1, 100, 200), base(1, 150, 160), log(1, 200, 300)];
const AFTER_GAP = [log(400, 400, 500), base(400, 400, 410)];

test("a span runs from a base backup's end to the log's, and stops at a missing piece", () => {
  expect(spansOf([...AFTER_GAP, ...FIRST])).toEqual([
    { from: 10, to: 300 },
    { from: 410, to: 500 },
  ]);
  expect(spansOf(FIRST.filter(({ id }) => id !== "1-log-100"))).toEqual([{ from: 10, to: 100 }]);
  expect(spansOf([log(1, 0, 5), base(1, 0, 10)])).toEqual([]);
  expect(spansOf([log(2, 0, 100), base(1, 0, 10)])).toEqual([]);
});

test("a replay takes the newest base backup before the moment, and no more log than it needs", () => {
  const { base: from, logs } = replayTo(FIRST, 170);
  expect(ids([from, ...logs])).toEqual(["1-base-150", "1-log-100"]);
  expect(ids(replayTo(FIRST, 155).logs)).toEqual(["1-log-0", "1-log-100"]);
  expect([9, 350, 501].map((at) => replayTo([...FIRST, ...AFTER_GAP], at))).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});

test("whatever is removed, each moment since the cutoff can still be restored, and so can the newest", () => {
  const all = [...FIRST, ...AFTER_GAP];
  for (let cutoff = 0; cutoff <= 600; cutoff += 5) {
    const kept = all.filter((each) => !unwantedPieces(all, cutoff).includes(each));
    for (let at = Math.min(cutoff, 500); at <= 500; at += 5)
      expect(Boolean(replayTo(kept, at)), `${at} at ${cutoff}`).toBe(Boolean(replayTo(all, at)));
  }
  expect(ids(unwantedPieces(all, 170))).toEqual(["1-log-0", "1-base-0"]);
  expect(unwantedPieces(all, 301)).toEqual(FIRST);
});

test("of an hour's uploads only the fullest stays", () => {
  const early = log(1, 200, 250);
  expect(unwantedPieces([...FIRST, early], 0)).toEqual([early]);
});

test("a new chain is a gap, unless a restore made the cluster new", () => {
  expect(
    [FIRST, [...FIRST, ...AFTER_GAP], [...FIRST, log(400, 0, 9, { cluster: "b" })]].map(lastGap),
  ).toEqual([undefined, 400, undefined]);
});

test("a new host replays the lost one's log, not that of its own empty database, nor one older than the backup", () => {
  const empty = AFTER_GAP.map((each) => ({ ...each, series: "new" }));
  const backupAt = (ms) => ({ series: "s", startedAt: new Date(ms).toISOString() });
  expect(replayAfter(backupAt(200), empty, FIRST).to).toBe(300);
  expect(replayAfter(undefined, empty, FIRST).to).toBe(300);
  expect(replayAfter(backupAt(301), empty, FIRST)).toBeUndefined();
});

test.for([
  [5, "before the log begins"],
  [350, "in a gap"],
  [900, "later than the log reaches"],
])("the refusal of %i says that it is %s", ([at, words]) => {
  expect(outsideTheSpans("shop", at, [...FIRST, ...AFTER_GAP], [])).toContain(words);
});

test.for([
  [{}, []],
  [{ failure: { text: "No room.", since: 990_000 } }, []],
  [{ failure: { text: "No room.", since: 900_000 } }, [/not being kept. No room/]],
  [{ gapAt: 500_000 }, [/gap .* has been taken/]],
  [{ gapAt: 50_000 }, []],
  [{ gapAt: 50_000, onHost: [] }, [/gap .* is being taken/]],
  [{ repository: { spans: [], caughtUpAt: 950_000 } }, []],
  [
    { repository: { spans: [], caughtUpAt: 700_000, failure: { text: "Away.", since: 0 } } },
    [/last 5 min .* Away/],
  ],
])("status of %j", ([changes, expected]) => {
  const { problems } = walStatus({ onHost: [{ from: 0, to: 999_000 }], ...changes }, 1_000_000);
  expect(problems).toEqual(expected.map((each) => expect.stringMatching(each)));
});

test.for([
  ["s3:https://s3.example.com/bucket/", "s3:https://s3.example.com/bucket/wal-shop"],
  ["b2:bucket", "b2:bucket:wal-shop"],
  ["b2:bucket:path", "b2:bucket:path/wal-shop"],
  ["azure:container:/", "azure:container:/wal-shop"],
])("the log of %s is at %s", ([repository, address]) =>
  expect(addressIn(repository, "wal-shop")).toBe(address),
);

test("a time is read as Postgres and its log print it", () => {
  for (const text of [
    "2026-03-02 14:04:59.123456+00",
    "2026-03-02 14:04:59.123 UTC",
    "2026-03-02 15:04:59.123+01",
  ])
    expect(parseTime("--at", text).toISOString()).toBe("2026-03-02T14:04:59.123Z");
});

test("a segment has Postgres's name for it", () => {
  expect(segmentName(0x2a_ff00_0028)).toBe("000000010000002A000000FF");
});

test.for([
  [
    "No such file or directory\n\tIs the server running locally and accepting connections on that socket?",
    true,
  ],
  ["FATAL:  the database system is starting up", true],
  ["FATAL:  sorry, too many clients already", false],
  ["FATAL:  no pg_hba.conf entry for replication connection", false],
])("with %j, Postgres is away: %s", ([cause, isAway]) => {
  const error = new Error(
    `psql: error: connection to server on socket "/parts/postgres/.s.PGSQL.5432" failed: ${cause}`,
  );
  expect(isPostgresAway(error)).toBe(isAway);
});
