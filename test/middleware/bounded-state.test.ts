import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Queue } from "bullmq";
import { Redis } from "ioredis";
import { describe, expect, onTestFinished, test } from "vitest";
import { atOnce, count, inTurn, nthIp, SIGN_IN, setUp, valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const MEGABYTE = 2 ** 20;
const usedMemory = async () => Number(/used_memory:(\d+)/.exec(await valkey.admin.info("memory"))[1]);

/** Bare objects in place of Requests, which would take most of the test's time to build. */
async function spray(limiter, addresses, first = 0, afterEachWave = () => {}) {
  const write = (n) =>
    limiter.guard({ method: "POST", url: "http://app.test/x", headers: new Map([["x-real-ip", nthIp(n)]]) });
  const waves = await inTurn(addresses / 500, async (wave) => {
    const refusals = await atOnce(500, (n) => write(first + wave * 500 + n));
    await afterEachWave();
    return refusals.map((refusal) => refusal?.status ?? 200);
  });
  return waves.flat();
}

describe.each([
  ["process", () => ""],
  ["valkey", () => valkey.url],
])("past the %s cap", (store, url) => {
  const capped = (limits) =>
    setUp({ env: { VALKEY_URL: url() }, limits: { ...limits, state: { [`${store}Megabytes`]: 1 } } });

  test("new keys share bounded budgets, a blocked key stays blocked, and room returns", async () => {
    const { limiter, status, advance, eventsOf } = await capped({ writeIp: { limit: 2, window: "60s" } });
    await inTurn(2, () => status());
    await spray(limiter, 9000);
    expect(eventsOf("state-full")[0]).toEqual({ type: "state-full", store });
    advance(5000);
    expect(count(await spray(limiter, 500, 100_000), 200)).toBeLessThan(20);
    expect(await status()).toBe(429);
    advance(90_000);
    expect(count(await spray(limiter, 1000, 200_000), 200)).toBe(1000);
  });

  test("a known browser shares no budget with invented emails", async () => {
    const { limiter, send, status } = await capped({ credentialAccount: { limit: 1, window: "15m" } });
    const json = { email: "ann@x.test" };
    const cookie = (await send(SIGN_IN, { json })).headers.get("set-cookie").split(";")[0];
    await spray(limiter, 8000);
    const invented = await atOnce(400, (n) =>
      status(SIGN_IN, { ip: nthIp(n), json: { email: `${n}@x.test` } }, 401),
    );
    expect(count(invented, 401)).toBeLessThanOrEqual(256);
    expect(await status(SIGN_IN, { json, headers: { cookie } })).toBe(200);
  });
});

test("jobs still enqueue during a key spray that would otherwise fill Valkey", async () => {
  const connection = new Redis(valkey.url, { maxRetriesPerRequest: null });
  const queue = new Queue("mail", { connection });
  onTestFinished(() => queue.close().then(() => connection.disconnect()));
  await queue.add("warm-up", {});
  await valkey.admin.config("SET", "maxmemory", (await usedMemory()) + 2 * MEGABYTE);
  const withCap = (valkeyMegabytes) =>
    setUp({ env: { VALKEY_URL: valkey.url }, limits: { state: { valkeyMegabytes } } });

  const bounded = await withCap(1);
  await spray(bounded.limiter, 30_000, 0, () => queue.add("send", {}));
  expect([await queue.count(), bounded.eventsOf("store-down")]).toEqual([61, []]);

  const unbounded = await withCap(1000);
  await spray(unbounded.limiter, 30_000, 100_000);
  expect(unbounded.eventsOf("store-down")[0].reason).toContain("OOM");
});

test("keys that already exist cannot grow past the Valkey cap", async () => {
  const { limiter, advance } = await setUp({
    env: { VALKEY_URL: valkey.url },
    limits: { state: { valkeyMegabytes: 1 } },
  });
  await spray(limiter, 7000);
  await inTurn(20, () => {
    advance(1);
    return spray(limiter, 500);
  });
  expect(await valkey.admin.strlen(`fh1:wi:1aao:${nthIp(0)}`)).toBe(44);
});

test.each([
  [1, 60_000],
  [40, 300_000],
])("the heap stays within the process cap at %i hits an address", async (hits, requests) => {
  const script = fileURLToPath(new URL("fixtures/spray.ts", import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [
    "--expose-gc",
    script,
    "8",
    String(requests),
    String(hits),
  ]);
  const { retainedBytes, reachedCap } = JSON.parse(stdout);
  expect(reachedCap).toBe(true);
  expect(retainedBytes).toBeLessThan(8 * MEGABYTE);
});
