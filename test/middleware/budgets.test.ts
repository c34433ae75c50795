import { describe, expect, test, vi } from "vitest";
import { checkLimits, encodeRateLimits } from "../../middleware/env.ts";
import { atOnce, inTurn, setUp, valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const budgets = {
  tokens: {
    windows: [
      { limit: 100, window: "1m" },
      { limit: 150, window: "1h" },
    ],
    plans: { pro: { limit: 5000, window: "1m" } },
  },
  trial: { limit: 1, window: "1m", shadow: true, plans: { pro: [{ limit: 2, window: "1m" }] } },
  exports: { concurrent: 2, plans: { pro: { concurrent: 3 } } },
};
const shared = () => setUp({ env: { VALKEY_URL: valkey.url }, limits: { budgets } });

describe.each([
  ["in memory", () => setUp({ limits: { budgets } })],
  ["in Valkey", shared],
  ["with Valkey down", () => valkey.stop().then(shared)],
])("%s", (_, open) => {
  test("a cost that does not fit is charged nothing, and is told when it would", async () => {
    const { limiter, advance } = await open();
    const take = (cost, subject = "ann") => limiter.take("tokens", subject, { cost });
    expect(await take(60)).toEqual({ ok: true, remaining: 40, retryAfter: 0 });
    advance(20_000);
    expect(await take(30)).toMatchObject({ remaining: 10 });
    const refused = await take(11);
    expect(refused).toEqual({ ok: false, remaining: 10, retryAfter: 40 });
    expect([refused.response().status, refused.response().headers.get("retry-after")]).toEqual([429, "40"]);
    expect(await take(10)).toMatchObject({ ok: true, remaining: 0 });
    expect(await take(0)).toMatchObject({ ok: true, remaining: 0 });
    expect(await take(100, "bob")).toMatchObject({ ok: true });
    advance(60_000);
    expect(await take(51)).toEqual({ ok: false, remaining: 50, retryAfter: 3520 });
    const hopeless = await take(101, "cy");
    expect([hopeless.retryAfter, hopeless.response().headers.has("retry-after")]).toEqual([Infinity, false]);
  });

  test("a plan has its own limit and keeps the count, and a shadow refuses nothing on any plan", async () => {
    const { limiter, eventsOf } = await open();
    await limiter.take("tokens", "ann", { cost: 100, plan: "constructor" });
    expect((await limiter.take("tokens", "ann")).ok).toBe(false);
    expect(await limiter.take("tokens", "ann", { plan: "pro" })).toMatchObject({ ok: true, remaining: 4899 });
    expect(await inTurn(3, async () => (await limiter.take("trial", 7, { plan: "pro" })).ok)).toEqual([
      true,
      true,
      true,
    ]);
    expect(eventsOf("shadow-refused")).toMatchObject([{ rule: "budgets.trial" }]);
  });

  test("a hold is settled once, down or up, and stays charged if it never is", async () => {
    const { limiter, advance } = await open();
    const left = async () => (await limiter.take("tokens", "ann", { cost: 0 })).remaining;
    const reserve = (cost) => limiter.reserve("tokens", "ann", { cost });
    const [first, second] = [await reserve(50), await reserve(40)];
    await reserve(10);
    await (await reserve(1)).settle(0);
    expect(await left()).toBe(0);
    advance(5000);
    await expect(first.settle(Number.NaN)).rejects.toThrow("NaN is not an amount");
    await Promise.all([first.settle(20), first.settle(0)]);
    expect(await left()).toBe(30);
    await second.settle(2 ** 32 + 40);
    expect(await limiter.take("tokens", "ann")).toMatchObject({ ok: false, retryAfter: 3600 });
  });

  test("slots are exact, and each is released once", async () => {
    const { limiter } = await open();
    const slots = await atOnce(5, () => limiter.acquire("exports", "ann"));
    expect(slots.map(({ ok }) => ok)).toEqual([true, true, false, false, false]);
    await Promise.all([slots[0].release(), slots[0].release(), slots[4].release()]);
    {
      await using slot = await limiter.acquire("exports", "ann");
      expect(slot).toEqual({ ok: true, remaining: 0, retryAfter: 0 });
      expect(await limiter.acquire("exports", "ann")).toEqual({ ok: false, remaining: 0, retryAfter: 1 });
    }
    const onPlan = await atOnce(3, () => limiter.acquire("exports", "ann", { plan: "pro" }));
    expect(onPlan.map(({ ok }) => ok)).toEqual([true, true, false]);
  });
});

test("what one replica gives back, another can use at once, and Valkey sees no subject", async () => {
  const [{ limiter: one }, { limiter: other }] = [await shared(), await shared()];
  const hold = await one.reserve("tokens", "ann@example.com", { cost: 100 });
  const slots = await atOnce(2, () => one.acquire("exports", "ann@example.com"));
  const tryBoth = async () => [
    (await other.take("tokens", "ann@example.com")).ok,
    (await other.acquire("exports", "ann@example.com")).ok,
  ];
  expect(await tryBoth()).toEqual([false, false]);
  expect((await valkey.admin.keys("*")).join()).not.toContain("example");
  await Promise.all([hold.settle(10), slots[0].release()]);
  expect((await other.acquire("exports", "ann@example.com")).ok).toBe(true);
  // Until its subscription is up, a process trusts a known block for 1.5 s.
  await vi.waitFor(async () => expect((await other.take("tokens", "ann@example.com")).ok).toBe(true), 10_000);
});

test("what was spent before an outage still counts in it, and a slot taken in one is shared afterwards", async () => {
  const { limiter, eventsOf } = await shared();
  await limiter.take("tokens", "ann", { cost: 90 });
  await valkey.stop();
  expect(await limiter.take("tokens", "ann", { cost: 11 })).toMatchObject({ ok: false, remaining: 10 });
  const [slot] = await atOnce(2, () => limiter.acquire("exports", "ann"));
  await valkey.start();
  await vi.waitFor(() => expect(eventsOf("store-up")).toHaveLength(1), 10_000);
  const { limiter: other } = await shared();
  expect((await other.acquire("exports", "ann")).ok).toBe(false);
  await slot.release();
  expect((await other.acquire("exports", "ann")).ok).toBe(true);
});

test.each([
  [
    "take",
    ["token", "ann"],
    '"token", which is no budget. Add it to limits.budgets, or use one of: tokens, trial, exports.',
  ],
  ["take", ["toString", "ann"], "which is no budget"],
  ["take", ["exports", "ann"], "Use acquire()"],
  ["acquire", ["tokens", "ann"], "Use take() or reserve()"],
  ["acquire", ["exports", "ann", { cost: 2 }], "cost: is not a known key"],
  ["take", ["tokens", undefined], "subject: is missing"],
  ["take", ["tokens", ""], "is not a subject"],
  ["take", ["tokens", { id: 1 }], "is not a subject"],
  ["take", ["tokens", "ann", 5], "5 is not an object"],
  ["take", ["tokens", "ann", { costs: 5 }], 'Write "cost"'],
  ...[-1, 0.5, Number.NaN, Infinity, "5", null].map((cost) => [
    "reserve",
    ["tokens", "ann", { cost }],
    "is not an amount",
  ]),
])("%s%j is an error", async (method, args, message) => {
  const { limiter } = await setUp({ limits: { budgets } });
  await expect(limiter[method](...args)).rejects.toThrow(message);
  expect((await limiter.take("tokens", "ann")).remaining).toBe(99);
});

test("unsound budgets are named, and none is written to RATE_LIMITS unless it is set", () => {
  const unsound = {
    both: { concurrent: 1, limit: 1 },
    none: { concurrent: 0 },
    bytes: { limit: 5e9, window: "1d" },
    mixed: { concurrent: 1, plans: { pro: { limit: 1, window: "1s" } } },
  };
  const paths = checkLimits({ budgets: unsound }).map(({ path }) => path.split(".")[1]);
  expect([...new Set(paths)]).toEqual(Object.keys(unsound));
  expect(encodeRateLimits({})).not.toMatch(/budgets|writeOrg/);
});

describe("organizations", () => {
  const identify = ({ headers }) => JSON.parse(headers.get("authorization"));
  const limits = {
    writeUser: { limit: 2, window: "1h" },
    writeOrg: { limit: 5, window: "1h" },
    routes: { report: { path: "/report", by: "org", limit: 1, window: "1h" } },
  };
  const open = async () => {
    const { status } = await setUp({ env: { VALKEY_URL: valkey.url }, identify, limits });
    return (identity, path = "/api/things", method = "POST") =>
      status(path, { method, headers: { authorization: JSON.stringify(identity) } });
  };

  test("stack on each member's limit, and a refusal by either charges neither", async () => {
    const send = await open();
    expect(await inTurn(5, () => send({ user: "ann", org: "acme" }))).toEqual([200, 200, 429, 429, 429]);
    expect(await inTurn(4, () => send({ apiKey: "key", org: "acme" }))).toEqual([200, 200, 200, 429]);
    expect(await inTurn(2, () => send({ user: "bob", org: "acme" }))).toEqual([429, 429]);
    expect(await inTurn(3, () => send({ user: "bob", org: "other" }))).toEqual([200, 200, 429]);
    expect((await valkey.admin.keys("*")).join()).not.toContain("acme");
  });

  test("share a route's rule, which counts a caller with none alone", async () => {
    const send = await open();
    const callers = [
      { user: "ann", org: "acme" },
      { user: "bob", org: "acme" },
      { user: "acme" },
      { user: "acme" },
      { user: "bob" },
    ];
    expect(await inTurn(5, (index) => send(callers[index], "/report", "GET"))).toEqual([
      200, 429, 200, 429, 200,
    ]);
  });
});
