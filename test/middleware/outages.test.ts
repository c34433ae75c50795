import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { createLimiter } from "../../middleware/index.ts";
import { healthOf } from "../../middleware/store/health.ts";
import {
  atOnce,
  count,
  ENV,
  inTurn,
  nthIp,
  PATIENT,
  request,
  SIGN_IN,
  setUp,
  valkeyForFile,
} from "./harness.ts";

const valkey = valkeyForFile();
const limits = { writeIp: { limit: 5, window: "60s" }, lockout: { after: 3 } };
const changes = (events) => events.map(({ type }) => type).filter((type) => type.startsWith("store-"));
const recovery = (events) =>
  vi.waitFor(() => expect(changes(events)).toContain("store-up"), { timeout: 15_000 });

/** True if the answer came before the event loop's next turn, and so waited for no timer and no socket. */
const isImmediate = (answer) =>
  Promise.race([answer.then(() => true), new Promise((resolve) => setImmediate(resolve, false))]);

const outages = {
  stopped: () => [valkey.stop, valkey.start],
  frozen: () => [valkey.freeze, valkey.thaw],
  "cut off": (proxy) => [proxy.cut, proxy.restore],
};

describe.each(Object.entries(outages))("when Valkey is %s", (_, outage) => {
  test("limits carry on, later requests do not wait, and recovery is automatic", async () => {
    const proxy = await valkey.proxy();
    const [begin, end] = outage(proxy);
    const { status, events } = await setUp({ env: { VALKEY_URL: proxy.url }, limits, timeout: "400ms" });
    const from = (ip) => status("/x", { ip });
    const signIn = (n) => status(SIGN_IN, { ip: nthIp(n), json: { email: "ann@x.test" } }, 401);
    await inTurn(3, () => from("10.1.0.1"));
    await inTurn(5, () => from("10.1.0.2"));
    await inTurn(2, signIn);

    await begin();
    expect(count(await atOnce(6, () => from("10.1.0.1")), 200)).toBe(2);
    expect(await isImmediate(from("10.1.0.9"))).toBe(true);
    expect(await from("10.1.0.2")).toBe(429);
    expect(await inTurn(2, signIn)).toEqual([401, 429]);
    await inTurn(3, () => from("10.1.0.3"));

    await end();
    await recovery(events);
    expect(count(await atOnce(6, () => from("10.1.0.3")), 200)).toBe(2);
    expect(await signIn(5)).toBe(429);
    await inTurn(5, () => from("10.1.0.4"));
    const replica = await setUp({ env: { VALKEY_URL: valkey.url }, limits });
    expect(await replica.status("/x", { ip: "10.1.0.4" })).toBe(429);
    expect(changes(events)).toEqual(["store-down", "store-up"]);
  });
});

test("the time-out of a connection that has gone does not end the next one", async () => {
  const proxy = await valkey.proxy();
  const { limiter, status, events } = await setUp({ env: { VALKEY_URL: proxy.url }, timeout: "400ms" });
  proxy.cut();
  await status();
  proxy.restore();
  await recovery(events);
  await sleep(1000);
  expect(await valkey.admin.client("LIST")).toContain("user=app");
  expect(limiter.client.connectionEpoch).toBe(2);
});

test("the default time-out is 100 ms, and is shared with whatever else uses the connection", async () => {
  const { limiter, status, eventsOf } = await setUp({ env: { VALKEY_URL: valkey.url }, timeout: undefined });
  valkey.freeze();
  await expect(healthOf(limiter.client).run(() => limiter.client.get("session"))).rejects.toThrow(
    "within 100 ms",
  );
  expect(await isImmediate(status())).toBe(true);
  expect(eventsOf("store-down")).toHaveLength(1);
});

test("a stall of this process is not taken for an outage", async () => {
  const { limiter, events } = await setUp({ env: { VALKEY_URL: valkey.url }, timeout: "50ms" });
  const reply = healthOf(limiter.client).run(() => limiter.client.ping());
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
  expect([await reply, events]).toEqual(["PONG", []]);
});

test("a refusal that only Valkey knew of holds through an outage", async () => {
  const [busy, other] = [
    await setUp({ env: { VALKEY_URL: valkey.url }, limits }),
    await setUp({ env: { VALKEY_URL: valkey.url }, limits }),
  ];
  await inTurn(5, () => busy.status());
  expect(await other.status()).toBe(429);
  await valkey.stop();
  other.advance(30_000);
  expect(await other.status()).toBe(429);
  other.advance(30_000);
  expect(await other.status()).toBe(200);
});

test("an app that starts during an outage limits from the first request", async () => {
  await valkey.stop();
  const { status, events } = await setUp({ env: { VALKEY_URL: valkey.url }, limits });
  expect(count(await inTurn(7, () => status()), 200)).toBe(5);
  await valkey.start();
  await recovery(events);
  expect(changes(events)).toEqual(["store-down", "store-up"]);
});

test("a request that arrives before the connection is ready is still counted in Valkey", async () => {
  const limiter = createLimiter({ env: { ...ENV, VALKEY_URL: valkey.url }, timeout: PATIENT });
  await limiter.guard(request());
  await limiter.close();
  expect(await valkey.admin.keys("fh1:wi:*")).toHaveLength(1);
});

test("a wrong password is reported without being quoted", async () => {
  const { warnings } = await setUp({ env: { VALKEY_URL: `redis://app:hunter2@127.0.0.1:${valkey.port}` } });
  expect(warnings()).toEqual([expect.stringContaining("WRONGPASS")]);
  expect(warnings().join()).not.toContain("hunter2");
});
