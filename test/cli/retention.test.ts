import { expect, test } from "vitest";
import { findRelease } from "../../cli/host/history/read.ts";
import {
  entriesToKeep,
  idFor,
  imagesToKeep,
  logsToKeep,
  withOutcome,
} from "../../cli/host/history/retention.ts";

/** Oldest first, as `[image, outcome]`. */
function after(releases) {
  let entries = [];
  for (const [index, [imageId, outcome]] of releases.entries()) {
    const entry = { id: `r${index}`, release: `r${index}`, imageId, outcome: "interrupted" };
    const begun = [entry, ...entries];
    entries = outcome === "interrupted" ? begun : entriesToKeep(withOutcome(begun, entry.id, outcome));
  }
  return entries;
}
const many = (count, name, outcome) => Array.from({ length: count }, (_, index) => [name(index), outcome]);
const good = many(7, (index) => `good${index}`, "serving");
const LAST_FIVE = ["good6", "good5", "good4", "good3", "good2"];

test("the last five images that served are kept, and one release serves", () => {
  const entries = after(good);
  expect([...new Set(imagesToKeep(entries))]).toEqual(LAST_FIVE);
  expect(entries.map(({ outcome }) => outcome)).toEqual(["serving", ...Array(6).fill("replaced")]);
});

test.for(["failed", "interrupted"])("forty %s releases push out no good image, log or record", (outcome) => {
  const entries = after([...good, ...many(39, (index) => `bad${index}`, outcome), ["last", "failed"]]);
  expect(imagesToKeep(entries)).toEqual([...LAST_FIVE, "last"]);
  expect(logsToKeep(entries)).toEqual(["r5", "r4", "r3", "r2", "r1", "r46", "r45", "r44", "r43", "r42"]);
  expect(entries).toHaveLength(26);
});

test("releases that change only settings push out no image, and each kept image keeps a record", () => {
  const entries = after([...good, ...many(40, () => "good6", "serving")]);
  expect([...new Set(imagesToKeep(entries))]).toEqual(LAST_FIVE);
  expect(entries).toHaveLength(24);
});

test("each try of a release has an ID of its own", () => {
  const release = "1f3a9c2e-0000-4000-8000-000000000000";
  const entries = [];
  for (let count = 0; count < 3; count++) entries.unshift({ release, id: idFor(entries, release) });
  expect(entries.map(({ id }) => id)).toEqual(["1f3a9c2e-3", "1f3a9c2e-2", "1f3a9c2e"]);

  const find = (typed) => findRelease({ id: "shop" }, [...entries, { id: "9a41b0c3" }], typed).id;
  expect([find(" 1F3A9C2E "), find("9a4")]).toEqual(["1f3a9c2e", "9a41b0c3"]);
  expect(() => find("1f")).toThrow("could be 1f3a9c2e-3 or 1f3a9c2e-2 or 1f3a9c2e");
  for (const typed of ["", "77"]) expect(() => find(typed)).toThrow('"firsthop releases shop" lists them');
});
