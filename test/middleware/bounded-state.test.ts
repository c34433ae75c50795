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

  const bare = (path, headers, json) => ({
    method: "POST",
    url: `http://app.test${path}`,
    headers: new Map(Object.entries(headers)),
    clone: () => new Response(JSON.stringify(json)),
  });

  test("new keys are still limited, a blocked key stays blocked, and room returns", async () => {
    const { limiter, status, advance, eventsOf } = await capped({ writeIp: { limit: 2, window: "60s" } });
    await inTurn(2, () => status());
    await spray(limiter, 9000);
    expect(eventsOf("state-full")[0]).toEqual({ type: "state-full", store });
    advance(5000);
    const rounds = await inTurn(3, async () => count(await spray(limiter, 500, 100_000), 200));
    // A sketch may count too many, and at five times the cap it does for a few.
    expect(rounds[0]).toBeGreaterThan(475);
    expect(rounds[1]).toBeGreaterThan(375);
    expect([rounds[2], await status()]).toEqual([0, 429]);
    advance(61_000);
    expect(count(await spray(limiter, 1000, 100_000), 200)).toBe(1000);
  });

  test("a flood of one rule leaves another exact", async () => {
    const { limiter, status, advance } = await capped({ credentialIp: { limit: 3, window: "10s" } });
    await spray(limiter, 12_000);
    const steady = await inTurn(30, () => {
      advance(3334);
      return status(SIGN_IN, { json: {} });
    });
    expect(count(steady, 200)).toBe(30);
  });

  test.each(["1m", "30d"])(
    "a minute at the cap, filled with keys of %s, has no effect a day later",
    async (window) => {
      const plans = { small: { limit: 100, window: "30d" }, large: { limit: 1_000_000, window: "30d" } };
      const { limiter, advance, eventsOf } = await setUp({
        env: { VALKEY_URL: url() },
        identify: ({ headers }) =>
          headers.has("x-plan") && { apiKey: headers.get("x-key"), plan: headers.get("x-plan") },
        limits: { plans, writeIp: { limit: 100, window }, state: { [`${store}Megabytes`]: 1 } },
      });
      const call = (plan, n) =>
        limiter.guard(bare("/x", { "x-real-ip": "10.0.0.1", "x-plan": plan, "x-key": plan + n }));
      await spray(limiter, 9000);
      // So many that some have no room even in the rule's own reserve.
      await atOnce(600, (n) => call("large", 1000 + n));
      await inTurn(120, () => atOnce(30, (n) => call("large", n)));
      expect(eventsOf("state-full")).not.toEqual([]);
      advance(86_400_000);
      expect((await atOnce(300, (n) => call("small", n))).filter(Boolean)).toEqual([]);
    },
  );

  test("real sign-ins pass during a flood of invented emails at four times the cap", async () => {
    const { limiter, send, status, advance, eventsOf } = await capped({});
    const known = { email: "ann@x.test" };
    const cookie = (await send(SIGN_IN, { json: known })).headers.get("set-cookie").split(";")[0];
    const wrong = new Response(null, { status: 401 });
    let [sent, sentAtCap] = [0, Infinity];
    while (sent < 4 * sentAtCap) {
      advance(3400);
      await atOnce(256, (n) =>
        limiter.handle(
          bare(SIGN_IN, { "x-real-ip": `2001:db8:${n}::1` }, { email: `${sent++}@x.test` }),
          () => wrong,
        ),
      );
      if (eventsOf("state-full").length > 0) sentAtCap = Math.min(sentAtCap, sent);
    }
    const real = await atOnce(100, (n) =>
      status(SIGN_IN, { ip: nthIp(n), json: { email: `real${n}@x.test` } }),
    );
    expect([count(real, 200), await status(SIGN_IN, { json: known, headers: { cookie } })]).toEqual([
      100, 200,
    ]);
    const guesses = await inTurn(15, (n) =>
      status(SIGN_IN, { ip: nthIp(n), json: { email: "bob@x.test" } }, 401),
    );
    expect(count(guesses, 401)).toBeLessThanOrEqual(10);
  }, 90_000);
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
  await expect(valkey.admin.set("job", "1")).rejects.toThrow("OOM");
});

test("keys that already exist cannot grow past the Valkey cap", async () => {
  const { limiter, advance } = await setUp({
    env: { VALKEY_URL: valkey.url },
    limits: { state: { valkeyMegabytes: 1 } },
  });
  await spray(limiter, 8000);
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
