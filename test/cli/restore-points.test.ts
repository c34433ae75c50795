import { expect, test } from "vitest";
import { firstSchemaChange, offeredPoint } from "../../cli/host/history/restore-points.ts";

/** Oldest first. "a>b" migrated from schema a and served on b, "a>" never served, and ">b" has no restore point. */
const history = (...words) =>
  words
    .map((word, index) => {
      const [schemaBefore, schema] = word.split(">").map((each) => each || undefined);
      return { id: `id${index}`, schemaBefore, schema };
    })
    .reverse();

test.each([
  ["the next release", [">a", "a>b"], "b", "id1"],
  ["the earliest of several", [">a", "a>b", "b>c"], "c", "id1"],
  ["past migrations that changed nothing", [">a", "a>a", ">a", "a>", "a>b"], "b", "id4"],
  ["one that failed half way", [">a", "a>", "b>c"], "c", "id1"],
  ["one that failed last", [">a", "a>a", "a>"], "b", "id2"],
  ["one that failed before a release with no migration", [">a", "a>", ">b"], "b", "id1"],
  ["one after a change that the release itself lived with", [">a", "b>c"], "c", "id1"],
  ["none, if the first change has no point", [">a", ">b", "b>c"], "c", undefined],
  ["none, if no migration changed it", [">a", "a>a"], "b", undefined],
  ["none of the release's own", ["z>a"], "b", undefined],
])("the restore point for a rollback is that of %s", (_, words, now, id) => {
  expect(firstSchemaChange(history(...words), "id0", now)?.id).toBe(id);
});

test("a point is offered only while the log reaches back to it", () => {
  const point = "2026-03-02T14:04:59.120Z";
  const after = (days, environment = { postgres: {}, backups: { pointInTime: 7 * 86_400_000 } }) =>
    offeredPoint(environment, point, Date.parse(point) + days * 86_400_000);
  expect(after(6.9)).toBe("2026-03-02 14:04:59.120");
  expect(after(7.1)).toBeUndefined();
  // The host's clock may be ahead.
  expect(after(-1, { postgres: {} })).toBeUndefined();
  expect(after(0, { postgres: "external", backups: { pointInTime: 1 } })).toBeUndefined();
});
