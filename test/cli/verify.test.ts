/** Verdicts on answers that a sound deployment cannot be made to give. */
import { expect, test } from "vitest";
import { FORGED_ADDRESS, judgeRefusal, judgeSite } from "../../cli/review/verify/judge.ts";

const seen = (address) => ({
  status: 200,
  headers: {},
  body: { firsthopProbe: 1, address },
  remoteAddress: "198.51.100.11",
});
const failures = (own, plain, forged = plain) =>
  judgeSite({ domain: "app.test", own, plain, forged })
    .filter(({ result }) => result === "failed")
    .map(({ check }) => check);

test("a limiter that believes a forged header, or no address at all, fails", () => {
  expect(failures(["203.0.113.7"], seen("203.0.113.7"), seen(FORGED_ADDRESS))).toEqual(["forged-address"]);
  expect(failures(["203.0.113.7"], seen(null))).toEqual(["true-address"]);
});

test("this machine is known by its public address behind NAT, and by its IPv6 network", () => {
  expect(failures(["10.0.0.2", "203.0.113.7"], seen("203.0.113.7"))).toEqual([]);
  expect(failures(["2001:db8:1:2::a"], seen("2001:db8:1:2::b"))).toEqual([]);
  expect(failures(["2001:db8:1:2::a"], seen("2001:db8:1:3::a"))).toEqual(["true-address"]);
});

test("only the standard 429 passes as the refusal", () => {
  const standard = {
    status: 429,
    headers: { "retry-after": "7", "cache-control": "no-store" },
    body: { error: "too_many_requests", message: "Wait.", retryAfter: 7 },
  };
  const admitted = seen("203.0.113.7");
  const results = [standard, { ...standard, body: {} }, { ...standard, headers: {} }, admitted].map(
    (last) => judgeRefusal("app.test", [admitted, admitted, admitted, last]).result,
  );
  expect(results).toEqual(["passed", "failed", "failed", "failed"]);
});
