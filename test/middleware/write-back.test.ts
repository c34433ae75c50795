/** What Valkey knows of a budget after a stall, an outage or a flush, and when it is full. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { count, inTurn, setUp, valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const limits = {
  budgets: { tokens: { limit: 100_000, window: "1d" } },
  writeIp: { limit: 5, window: "60s" },
};

async function replica({ url = valkey.url, ...options } = {}) {
  const own = await setUp({ env: { VALKEY_URL: url }, limits, ...options });
  const seen = (type) => vi.waitFor(() => expect(own.eventsOf(type)).not.toEqual([]), { timeout: 15_000 });
  const spend = (method, cost) => own.limiter[method]("tokens", "ann", { cost });
  return { ...own, seen, spend, left: async () => (await spend("take", 0)).remaining };
}

async function expectLeft(amount) {
  const { left } = await replica();
  await vi.waitFor(async () => expect(await left()).toBe(amount), { timeout: 5000 });
}

test.for([
  ["answers late", 300, "during"],
  ["answers late", 300, "after"],
  ["outlasts the connection", 2000, "during"],
  ["outlasts the connection", 2000, "after"],
])(
  "holds made while Valkey %s (%i ms), and settled %s that, cost what they came to",
  async ([, ms, when]) => {
    const { spend, seen, left } = await replica({ timeout: "200ms" });
    await left();
    valkey.freeze();
    const holds = await Promise.all([spend("reserve", 40_000), spend("reserve", 40_000)]);
    const settle = () => Promise.all(holds.map((hold) => hold.settle(500)));
    if (when === "during") await settle();
    await sleep(ms);
    valkey.thaw();
    await seen("store-up");
    if (when === "after") await expectLeft(20_000).then(settle);
    await expectLeft(99_000);
    expect(await left()).toBe(99_000);
  },
);

test("what an outage spent reaches Valkey once, dated when it was spent", async () => {
  const proxy = await valkey.proxy();
  const { spend, seen, advance } = await replica({ url: proxy.url, timeout: "200ms" });
  const early = await spend("reserve", 30_000);
  proxy.cut();
  await spend("take", 2000);
  await inTurn(300, () => spend("take", 1));
  await early.settle(7000);
  expect((await spend("take", 99_000)).ok).toBe(false);
  advance(3_600_000);
  proxy.restore();
  await seen("store-up");
  await expectLeft(90_700);

  const later = await replica();
  later.advance(86_400_000);
  expect(await later.left()).toBe(100_000);
});

test("a hold that was refused here, and admitted late by Valkey, is given back", async () => {
  const { spend, seen } = await replica({ timeout: "200ms" });
  await spend("take", 70_000);
  await valkey.admin.flushall();
  valkey.freeze();
  expect((await spend("reserve", 40_000)).ok).toBe(false);
  valkey.thaw();
  await seen("store-up");
  await expectLeft(100_000);
});

test("a refund after a flush leaves a later charge alone", async () => {
  const { spend, left } = await replica();
  const hold = await spend("reserve", 40_000);
  await valkey.admin.flushall();
  await spend("take", 30_000);
  await hold.settle(500);
  expect(await left()).toBe(70_000);
});

test("limits stay shared in a Valkey that the app's data has filled", async () => {
  await valkey.fill();
  await expect(valkey.admin.set("job", "1")).rejects.toThrow("OOM");
  const replicas = [await replica(), await replica()];
  expect(count(await inTurn(10, (n) => replicas[n % 2].status()), 200)).toBe(5);
  await (await replicas[0].spend("reserve", 40_000)).settle(500);
  expect(await replicas[1].left()).toBe(99_500);
  await replicas[0].limiter.forgetDevices({ email: "ann@x.test" });
  expect(await valkey.admin.keys("fh1:revoked:*")).toHaveLength(1);
  expect(replicas.flatMap(({ eventsOf }) => eventsOf("store-down"))).toEqual([]);
});
