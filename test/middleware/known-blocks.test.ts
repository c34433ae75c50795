/** Refusals that a process gives by itself: what they cost, what they say, and how they end. */
import { expect, onTestFinished, test, vi } from "vitest";
import { RECHECK_MS, RECHECK_SUBSCRIBED_MS } from "../../middleware/store/process/known-blocks.ts";
import { count, inTurn, nthIp, request, SIGN_IN, scriptCalls, setUp, valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const CHANNEL = "fh1:ledger:0";
const hourly = { writeIp: { limit: 1, window: "1h" } };
const eventually = (assertion) => vi.waitFor(assertion, { timeout: 5000, interval: 10 });

async function replicas(howMany, limits) {
  const all = await inTurn(howMany, () => setUp({ env: { VALKEY_URL: valkey.url }, limits }));
  await eventually(async () =>
    expect(await valkey.admin.pubsub("NUMSUB", CHANNEL)).toEqual([CHANNEL, howMany]),
  );
  // A round trip on each main connection lets the subscription's reply arrive first.
  for (const { limiter } of all) await limiter.client.ping();
  return all;
}

test("a blocked key costs no call as time passes, and one deleted by hand is free within a minute", async () => {
  const [{ status, advance }] = await replicas(1, hourly);
  await status();
  const before = await scriptCalls(valkey);
  expect(count(await inTurn(29, () => status().finally(() => advance(2000))), 429)).toBe(29);
  expect(await scriptCalls(valkey)).toBe(before);
  await valkey.admin.del(await valkey.admin.keys("fh1:wi:*"));
  advance(RECHECK_SUBSCRIBED_MS);
  expect(await status()).toBe(200);
});

test("Retry-After from memory covers a lock that another replica has started since", async () => {
  const [here, there] = await replicas(2, { lockout: { after: 4, first: "5m" } });
  const json = { email: "ann@x.test" };
  await inTurn(3, () => here.status(SIGN_IN, { json }, 401));
  const wait = async () => (await here.send(SIGN_IN, { json })).headers.get("retry-after");
  expect(await wait()).toBe("10");
  await there.status(SIGN_IN, { json, ip: nthIp(1) }, 401);
  const before = await scriptCalls(valkey);
  await eventually(async () => expect(await wait()).toBe("300"));
  expect(await scriptCalls(valkey)).toBe(before);
});

test("a sign-in that succeeds on one replica lifts the lock that another remembers", async () => {
  const [here, there] = await replicas(2, { lockout: { after: 1, first: "5m" } });
  const json = { email: "ann@x.test" };
  const slow = request(SIGN_IN, { json, ip: nthIp(1) });
  await there.limiter.guard(slow);
  expect(await inTurn(2, () => here.status(SIGN_IN, { json }, 401))).toEqual([401, 429]);
  await there.limiter.reportSignIn(slow, "success");
  await eventually(async () => expect(await here.status(SIGN_IN, { json })).toBe(200));
});

test("where the channel is forbidden, limits hold and blocks are confirmed often", async () => {
  await valkey.admin.acl("SETUSER", "app", "resetchannels");
  onTestFinished(() => valkey.admin.acl("SETUSER", "app", "allchannels"));
  const { status, advance, eventsOf } = await setUp({ env: { VALKEY_URL: valkey.url }, limits: hourly });
  expect(await inTurn(2, () => status())).toEqual([200, 429]);
  await valkey.admin.del(await valkey.admin.keys("fh1:wi:*"));
  advance(RECHECK_MS);
  expect([await status(), eventsOf("store-down")]).toEqual([200, []]);
});

test("stray messages on the channel refuse nobody, and close() leaves no listener", async () => {
  const [{ limiter, status }] = await replicas(1, hourly);
  for (const text of ["hello", "[1]", '[["fh1:wi:255s0:203.0.113.1",9000,1]]']) {
    await valkey.admin.publish(CHANNEL, text);
  }
  expect(await status()).toBe(200);
  await limiter.close();
  await eventually(async () => expect(await valkey.admin.pubsub("NUMSUB", CHANNEL)).toEqual([CHANNEL, 0]));
});

test.each(["Valkey", "memory"])(
  "in %s, a caller who hammers at a limit gets ten look-ups a second",
  async (store) => {
    let plan = "free";
    const identify = vi.fn(({ headers }) => ({ apiKey: headers.get("x-api-key"), plan }));
    const { status, advance } = await setUp({
      env: { VALKEY_URL: store === "Valkey" ? valkey.url : "" },
      identify,
      limits: { plans: { free: { limit: 1, window: "1h" }, pro: { limit: 5, window: "1h" } } },
    });
    const withKey = (key) => status("/x", { headers: { "x-api-key": key } });
    expect(count(await inTurn(100, () => withKey("a")), 429)).toBe(99);
    expect(identify).toHaveBeenCalledTimes(11);
    expect(await withKey("b")).toBe(200);
    plan = "pro";
    advance(1000);
    expect(await withKey("a")).toBe(200);
  },
);
