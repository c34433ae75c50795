/** Each test first shows a hole in the stock library, so that an upgrade which closes it is noticed. */
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { RateLimiterMemory, RateLimiterRedis, RateLimiterUnion } from "rate-limiter-flexible";
import { expect, onTestFinished, test, vi } from "vitest";
import { RECHECK_MS } from "../../middleware/store/process/known-blocks.ts";
import { atOnce, count, inTurn, nthIp, SIGN_IN, setUp, valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const FAIL_FAST = { enableOfflineQueue: false, maxRetriesPerRequest: 0 };

async function connect(options) {
  const client = new Redis(valkey.url, { lazyConnect: true, ...options }).on("error", () => {});
  onTestFinished(() => client.disconnect());
  await client.connect();
  return client;
}
const stockLimiter = (storeClient, options) =>
  new RateLimiterRedis({ storeClient, points: 3, duration: 60, ...options });
const insurance = () => ({ insuranceLimiter: new RateLimiterMemory({ points: 3, duration: 60 }) });
const tryStock = (limiter, key = "key") =>
  limiter.consume(key).then(
    () => 200,
    () => 429,
  );
const ours = (options) =>
  setUp({ env: { VALKEY_URL: valkey.url }, limits: { writeIp: { limit: 3, window: "60s" } }, ...options });

test("a fixed window admits nearly double across its boundary", async () => {
  const stock = stockLimiter(await connect(), { points: 10 });
  await tryStock(stock);
  const before = await inTurn(9, () => tryStock(stock));
  await valkey.admin.pexpire("rlflx:key", 1);
  await sleep(5);
  expect(count([...before, ...(await inTurn(10, () => tryStock(stock)))], 200)).toBe(19);

  const { status, advance } = await ours({ limits: { writeIp: { limit: 10, window: "60s" } } });
  await status();
  advance(59_999);
  const oursBefore = await inTurn(9, () => status());
  advance(1);
  expect(count([...oursBefore, ...(await inTurn(10, () => status()))], 200)).toBe(10);
});

test.each(["stop", "freeze"])(
  "with ioredis's defaults, the insurance does not step in on %s",
  async (fault) => {
    const stock = stockLimiter(await connect(), insurance());
    const { status } = await ours({ client: await connect(), timeout: "100ms" });
    await valkey[fault]();
    const stockAnswered = vi.fn();
    tryStock(stock).then(stockAnswered);
    expect(await inTurn(4, () => status())).toEqual([200, 200, 200, 429]);
    await sleep(200);
    expect(stockAnswered).not.toHaveBeenCalled();
  },
);

test("the insurance gives an exhausted key a new allowance, and hides a full Valkey", async () => {
  const stock = stockLimiter(await connect(FAIL_FAST), insurance());
  const { status, eventsOf } = await ours();
  await inTurn(3, () => tryStock(stock));
  await inTurn(2, () => status());
  await valkey.fill();
  expect(await inTurn(3, () => tryStock(stock))).toEqual([200, 200, 200]);
  expect(await inTurn(3, () => status())).toEqual([200, 429, 429]);
  expect(eventsOf("store-down")).toEqual([]);
});

test("the insurance hides a script that cannot run", async () => {
  const stock = stockLimiter(await connect(FAIL_FAST), insurance());
  const { status, eventsOf } = await ours();
  await valkey.admin.acl("SETUSER", "app", "-@scripting");
  onTestFinished(() => valkey.admin.acl("SETUSER", "app", "+@scripting", "-@admin", "-@dangerous", "+info"));
  expect(await tryStock(stock)).toBe(200);
  expect(await inTurn(4, () => status())).toEqual([200, 200, 200, 429]);
  expect(eventsOf("store-down")).toMatchObject([{ reason: expect.stringContaining("NOPERM") }]);
});

test("RateLimiterMemory sets a timer for each key", async () => {
  const { status } = await ours({ env: {} });
  const timers = vi.spyOn(globalThis, "setTimeout");
  onTestFinished(() => timers.mockRestore());
  await atOnce(500, (n) => status("/x", { ip: nthIp(n) }));
  expect(timers.mock.calls.length).toBeLessThan(10);
  const stock = new RateLimiterMemory({ points: 3, duration: 1 });
  await atOnce(500, (n) => tryStock(stock, nthIp(n)));
  expect(timers.mock.calls.length).toBeGreaterThanOrEqual(500);
});

test("RateLimiterMemory stops limiting on a 30-day window", async () => {
  const overflowWarning = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => overflowWarning.mockRestore());
  const stock = new RateLimiterMemory({ points: 1, duration: 30 * 86_400 });
  const { status } = await ours({
    env: {},
    clock: undefined,
    limits: { writeIp: { limit: 1, window: "30d" } },
  });
  const both = () => Promise.all([tryStock(stock), status()]);
  await both();
  await sleep(20);
  expect(await both()).toEqual([200, 429]);
});

test("the in-memory block list grows without a cap", async () => {
  const stock = stockLimiter(await connect(), { points: 1, inMemoryBlockOnConsumed: 1 });
  const { status } = await ours({
    limits: { writeIp: { limit: 1, window: "60s" }, state: { processMegabytes: 1 } },
  });
  await atOnce(3000, (n) => Promise.all([tryStock(stock, nthIp(n)), status("/x", { ip: nthIp(n) })]));
  // With Valkey emptied, only a key that is blocked in memory is still refused.
  await valkey.admin.flushall();
  expect(count(await atOnce(3000, (n) => tryStock(stock, nthIp(n))), 429)).toBe(3000);
  expect(count(await atOnce(3000, (n) => status("/x", { ip: nthIp(n) })), 429)).toBeLessThan(2000);
});

test("a block in memory outlives a reset in Valkey", async () => {
  const stock = stockLimiter(await connect(), { inMemoryBlockOnConsumed: 3 });
  const { status, advance } = await ours();
  await inTurn(4, () => Promise.all([tryStock(stock), status()]));
  await valkey.admin.flushall();
  advance(RECHECK_MS);
  expect(await tryStock(stock)).toBe(429);
  await vi.waitFor(async () => expect(await status()).toBe(200), 5000);
});

test("RateLimiterUnion charges refused requests, so one address can lock an account", async () => {
  const client = await connect();
  const account = stockLimiter(client, { keyPrefix: "account", points: 10 });
  const union = new RateLimiterUnion(stockLimiter(client, { keyPrefix: "ip" }), account);
  await atOnce(20, () => tryStock(union));
  expect(await tryStock(account)).toBe(429);

  const { status } = await ours();
  const json = { email: "ann@x.test" };
  expect(count(await atOnce(20, () => status(SIGN_IN, { json })), 200)).toBe(3);
  expect(count(await inTurn(20, (n) => status(SIGN_IN, { json, ip: nthIp(n) })), 200)).toBe(7);
});

test("customIncrTtlLuaScript leaks to every limiter on the connection", async () => {
  const client = await connect();
  const { status } = await ours({ client });
  const plain = stockLimiter(client);
  stockLimiter(client, { keyPrefix: "custom", customIncrTtlLuaScript: "return {999, 1000}" });
  expect([await tryStock(plain), await status()]).toEqual([429, 200]);
});

test("Valkey counts each hit of one millisecond, in a log many times smaller than a sorted set", async () => {
  const client = await connect();
  const limits = { writeIp: { limit: 300, window: "60s" } };
  const { status, advance } = await ours({ limits });
  const statuses = await atOnce(301, () => status());
  // A new limiter has heard of none of them, so only Valkey's log can refuse.
  expect(await (await ours({ limits })).status()).toBe(429);
  expect(count(statuses, 200)).toBe(300);

  await inTurn(300, (n) => {
    advance(1);
    return Promise.all([
      status("/x", { ip: "10.0.0.1" }),
      client.zadd("log", n, `${1_800_000_000_000 + n}-${n}`),
    ]);
  });
  const [key] = await valkey.admin.keys("*10.0.0.1");
  expect(await valkey.admin.memory("USAGE", key)).toBeLessThan(
    (await valkey.admin.memory("USAGE", "log")) / 3,
  );
});
