/** The statistics of the release watch, on seeded streams of requests. */
import { hash } from "node:crypto";
import { expect, test } from "vitest";
import { failedRequestsIn, withoutTopClient } from "../../cli/watch/blame.ts";
import { baselineOf, judge } from "../../cli/watch/evidence.ts";

/** 500 releases in a row, each watched until its verdict. */
function watched(oldShare, newShare) {
  let drawn = 0;
  const fails = (share) => hash("sha1", `${drawn++}`, "buffer").readUInt16BE() < share * 2 ** 16;
  return Array.from({ length: 500 }, () => {
    const old = { requests: 200, errors: Array.from({ length: 200 }).filter(() => fails(oldShare)).length };
    const seen = { requests: 0, errors: 0 };
    while (!judge(seen, old))
      Object.assign(seen, { requests: seen.requests + 1, errors: seen.errors + fails(newShare) });
    return { verdict: judge(seen, old), requests: seen.requests };
  });
}

test.each([
  [0, 0],
  [0.01, 0.01],
  [0.1, 0.1],
  [0.6, 0.3],
])("after a share of %s, one of %s is kept", (oldShare, newShare) => {
  expect(watched(oldShare, newShare).filter(({ verdict }) => verdict !== "fine")).toEqual([]);
});

test.each([0, 0.01])("after a share of %s, a fifth is undone within 200 requests", (oldShare) => {
  expect(
    watched(oldShare, 0.2).filter(({ verdict, requests }) => verdict !== "worse" || requests > 200),
  ).toEqual([]);
});

test("an old release is judged by its last seconds if they are many, or clearly unlike its past", () => {
  const lifetime = { requests: 100_000, errors: 1000 };
  const of = (requests, errors) => baselineOf(lifetime, { requests, errors }).requests;
  expect([of(50, 1), of(10, 5), of(200, 0)]).toEqual([100_000, 10, 200]);
  expect(baselineOf({ requests: 1000, errors: 200 }, { requests: 50, errors: 0 }).requests).toBe(50);
});

test("the errors of one address, or of one IPv6 /64, are set aside, and so are other sites'", () => {
  const line = (host, from) => `2026-03-02T14:04:17Z failed request: GET ${host} /a 500 3ms from ${from}`;
  const log = [
    ...["2001:db8::1", "2001:db8::2", "2001:db8::3", "203.0.113.1"].map((from) =>
      line("App.test:8443", from),
    ),
    line("other.test", "203.0.113.2"),
  ].join("\n");
  const failed = failedRequestsIn(log, ["app.test"], 4);
  expect(withoutTopClient({ requests: 10, errors: 4 }, failed)).toEqual({ requests: 7, errors: 1 });
});
