import { expect, test } from "vitest";
import { banOrder } from "../../cli/inspect/limits/bans.ts";
import { limitChanges } from "../../cli/review/plan/limits.ts";

const daily = (limit, more) => ({ limit, window: "1d", ...more });

test.each([
  [daily(100), daily(200), /100 → 200 per .*: looser$/],
  [daily(100), daily(100, { shadow: true }), /looser$/],
  [daily(100), undefined, /is removed: looser$/],
  [undefined, { concurrent: 2 }, /\(2 at once\) is new: stricter$/],
  [{ concurrent: 2 }, { concurrent: 3 }, /2 → 3 at once: looser$/],
  [{ concurrent: 3 }, { concurrent: 2 }, /stricter$/],
  [daily(100), daily(100, { plans: { pro: daily(900) } }), /on the plan `pro` 100 → 900 .*: looser$/],
])("plan judges a budget that goes from %j to %j", (before, after, line) => {
  const limits = (budget) => ({ budgets: budget && { tokens: budget } });
  expect(limitChanges(limits(before), limits(after))).toEqual([expect.stringMatching(line)]);
});

test("plan flags a dropped organization limit, and a route that loses its slots", () => {
  const route = { path: "/export", ...daily(5) };
  const before = { writeOrg: daily(9), routes: { export: { ...route, concurrent: 1 } } };
  expect(limitChanges(before, { routes: { export: route } })).toEqual([
    expect.stringMatching(/1 at once → .*: looser$/),
    expect.stringMatching(/^organization write limit .* is removed: looser$/),
  ]);
});

test.each([
  [" 203.0.113.7/32 ", "203.0.113.7"],
  ["203.0.113.7/24", "203.0.113.0/24"],
  ["::ffff:203.0.113.7", "203.0.113.7"],
  ["[2001:DB8::7]", "2001:db8::/64"],
  ["2001:db8::7/128", "2001:db8::7/128"],
])("a ban of %j is a ban of %s", (address, range) => {
  expect(banOrder(address, { for: "1H" })).toEqual({ action: "ban", range, forMs: 3_600_000 });
});

test.each([
  ["example.com", "1h", "is not an address or a range"],
  ["0.0.0.0/0", "1h", "is wider than /8"],
  ["203.0.113.7", "60", '--for "60" is not a duration'],
])("a ban of %s for %s is refused", (address, duration, message) => {
  expect(() => banOrder(address, { for: duration })).toThrow(message);
});
