import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { connectValkey } from "../../middleware/index.ts";
import { embeddedLua, MODULE } from "../../scripts/embed-lua.ts";
import { atOnce, count, inTurn, nthIp, SIGN_IN, scriptCalls, setUp, valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const withValkey = (options) => setUp({ env: { VALKEY_URL: valkey.url }, ...options });

test("a page load and a key over its limit cost no call, and a sign-in costs one and its outcome another", async () => {
  const { status } = await withValkey();
  const before = await scriptCalls(valkey);
  await inTurn(5, () => status("/page", { method: "GET" }));
  expect(await scriptCalls(valkey)).toBe(before);
  const signIn = () => status(SIGN_IN, { json: { email: "a@b.c" } }, 302);
  expect(count(await inTurn(20, signIn), 429)).toBe(17);
  expect(await scriptCalls(valkey)).toBe(before + 2 * 3);
});

test("the requests of one event-loop turn share a call", async () => {
  const { status } = await withValkey();
  const before = await scriptCalls(valkey);
  await atOnce(30, (n) => status("/x", { ip: nthIp(n) }));
  expect(await scriptCalls(valkey)).toBe(before + 1);
});

test("windows run on Valkey's clock, whatever a replica's says", async () => {
  const options = { clock: undefined, limits: { writeIp: { limit: 1, window: "1h" } } };
  await (await withValkey(options)).status();
  const skewed = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 86_400_000);
  const refusal = await (await withValkey(options)).send();
  skewed.mockRestore();
  expect(Number(refusal.headers.get("retry-after"))).toBeGreaterThan(3500);
});

test("waiting for Retry-After in real time is enough", async () => {
  const { send, status } = await withValkey({
    clock: undefined,
    limits: { writeIp: { limit: 2, window: "1s" } },
  });
  const refusal = (await atOnce(3, () => send())).find((response) => response.status === 429);
  await sleep(refusal.headers.get("retry-after") * 1000 + 1);
  expect(await status()).toBe(200);
});

test("a refusal from memory allows for how late Valkey may have counted", async () => {
  const { send, advance } = await withValkey({ limits: { writeIp: { limit: 1, window: "10s" } } });
  valkey.freeze();
  const admitted = send();
  await sleep(20);
  advance(50);
  valkey.thaw();
  await admitted;
  advance(960);
  expect((await send()).headers.get("retry-after")).toBe("10");
});

test("every key expires, carries a version, and holds no email, user or API key", async () => {
  const identify = ({ headers }) =>
    headers.has("x-api-key") ? { apiKey: "sk_secret" } : { user: "secret-user" };
  const { status, events } = await withValkey({ identify, clock: undefined });
  await inTurn(5, () => status(SIGN_IN, { json: { email: "secret@x.test" } }, 401));
  await status("/x", { headers: { "x-api-key": "sk_secret" } });
  await status("/x");
  const keys = await valkey.admin.keys("*");
  expect(keys).toHaveLength(6);
  for (const key of keys) {
    expect(key).toMatch(/^fh1:/);
    expect(await valkey.admin.pttl(key), key).toBeGreaterThan(0);
  }
  expect(JSON.stringify([keys, await valkey.admin.mget(keys), events])).not.toMatch(/secret/i);

  const other = await withValkey({ identify, env: { VALKEY_URL: valkey.url, RATE_LIMIT_SECRET: "another" } });
  await other.status("/x");
  expect(await valkey.admin.keys("fh1:wu:*")).toHaveLength(2);
});

test("a changed limit keeps the count, and a damaged value counts as empty", async () => {
  const limited = (limit) => withValkey({ limits: { writeIp: { limit, window: "60s" } } });
  const first = await limited(5);
  await inTurn(4, () => first.status());
  expect(await (await limited(2)).status()).toBe(429);
  for (const key of await valkey.admin.keys("*")) await valkey.admin.set(key, "garbage");
  const { status, eventsOf } = await limited(1);
  expect([await status(), await status(), eventsOf("store-down")]).toEqual([200, 429, []]);
});

test.each(["Valkey", "memory"])(
  "in %s, a key that changes plan keeps its count and gets the new limit at once",
  async (store) => {
    let plan = "free";
    const plans = { free: { limit: 2, window: "60s" }, pro: { limit: 5, window: "60s" } };
    const env = { VALKEY_URL: store === "Valkey" ? valkey.url : "" };
    const { status, advance } = await setUp({
      env,
      identify: () => ({ apiKey: "k", plan }),
      limits: { plans },
    });
    const admittedOn = async (name) => {
      plan = name;
      return count(await inTurn(6, () => status().finally(() => advance(1))), 200);
    };
    expect([
      await admittedOn("free"),
      await admittedOn("pro"),
      await admittedOn("free"),
      await admittedOn("pro"),
    ]).toEqual([2, 3, 0, 0]);
  },
);

test("a flushed script is loaded again without an outage", async () => {
  const { status, eventsOf } = await withValkey({ limits: { writeIp: { limit: 2, window: "60s" } } });
  await status();
  await valkey.admin.script("FLUSH");
  expect([await status(), await status(), eventsOf("store-down")]).toEqual([200, 429, []]);
});

test("close() ends the limiter's own connection and leaves a shared one open", async () => {
  const client = connectValkey({ env: { VALKEY_URL: valkey.url.replace("redis", "VALKEY") } });
  const [shared, own] = [await withValkey({ client }), await withValkey()];
  await shared.limiter.close();
  await own.limiter.close();
  await vi.waitFor(() => expect(own.limiter.client.status).toBe("end"));
  expect([await client.ping(), own.events]).toEqual(["PONG", []]);
  client.disconnect();
  expect(connectValkey({ env: {} })).toBeUndefined();
});

test("a hit writes as little near a limit of 1,000 as near one of 50, and pages expire with their key", async () => {
  const aofBytes = async () =>
    Number(/aof_current_size:(\d+)/.exec(await valkey.admin.info("persistence"))[1]);
  for (const limit of [50, 1000]) {
    const { status, advance } = await withValkey({ limits: { writeIp: { limit, window: `${limit}s` } } });
    const hit = () => status().finally(() => advance(1000));
    await inTurn(limit, hit);
    const before = await aofBytes();
    expect(count(await inTurn(300, hit), 200)).toBe(300);
    expect(((await aofBytes()) - before) / 300).toBeLessThan(250);
  }
  const pages = await valkey.admin.keys("*+");
  expect(await Promise.all(pages.map(async (key) => (await valkey.admin.pttl(key)) > 0))).toEqual([
    true,
    true,
  ]);
});

test("the scripts are the Lua files, as `npm run lua` would embed them", () => {
  expect(readFileSync(MODULE, "utf8")).toBe(embeddedLua());
});
