/** This limiter beside the last release's, on one Valkey. */
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { encodeRateLimits } from "../../middleware/settings/encoding.ts";
import { addChecks, windowMeters } from "../../middleware/store/meter.ts";
import { released } from "../support/released.ts";
import { atOnce, count, ENV, inTurn, nthIp, request, SIGN_IN, setUp, valkeyForFile } from "./harness.ts";
import { connect, Model, ROOMY, START, STORES, summary } from "./reference.ts";

const valkey = valkeyForFile();
const OLD = `${released()}/dist/middleware`;
const { createLimiter } = await import(`${OLD}/index.js`);
const { ValkeyStore } = await import(`${OLD}/store/valkey.js`);
const oldMeters = await import(`${OLD}/store/meter.js`);

async function oldLimiter(limits) {
  const env = { ...ENV, VALKEY_URL: valkey.url, RATE_LIMITS: encodeRateLimits(limits) };
  const limiter = createLimiter({ env, clock: () => START, timeout: "5s", onEvent() {} });
  onTestFinished(limiter.close);
  await limiter.ready();
  return (path, init, status = 200) =>
    limiter.handle(request(path, init), () => new Response(null, { status }));
}
const newLimiter = (limits) => setUp({ env: { VALKEY_URL: valkey.url }, limits });

test.each([8, 12, 80])("at a limit of %i, the two never over-admit, and this one is exact", async (limit) => {
  const client = connect(valkey);
  const rule = { limit, window: "1s" };
  const [checks, oldChecks] = [{ addChecks, windowMeters }, oldMeters].map((module) =>
    module.addChecks([], module.windowMeters("rule", "t", rule), "key"),
  );
  const pause = fc.oneof({ weight: 100, arbitrary: fc.nat(Math.floor(1500 / limit)) }, fc.nat(1100));
  const turns = fc.array(
    fc.record({ isOld: fc.boolean(), pauses: fc.array(pause, { maxLength: 40, size: "max" }) }),
    {
      minLength: 20,
      maxLength: 20,
    },
  );
  let refusals = 0;
  const property = fc.asyncProperty(turns, async (input) => {
    await valkey.admin.flushall();
    let now = START;
    const model = new Model();
    const store = STORES.Valkey(client, () => now, ROOMY);
    const oldStore = new ValkeyStore(client, { capBytes: ROOMY, clock: () => now });
    for (const { isOld, pauses } of input) {
      for (const ms of pauses) {
        now += ms;
        const verdict = await (isOld ? oldStore.decide(oldChecks) : store.decide(checks));
        refusals += Number(!verdict.admitted);
        // The old one sees the middle of a long log as one entry, and so may refuse early.
        if (isOld && limit > 12 && !verdict.admitted) continue;
        const expected = model.decide(checks, now);
        if (isOld && limit > 12) expect(expected.admitted).toBe(true);
        else expect(summary(checks, verdict)).toEqual(expected);
      }
    }
  });
  await fc.assert(property, { seed: 18, numRuns: 8, endOnFailure: true });
  expect(refusals).toBeGreaterThan(100);
});

test("locks and device cookies carry over, and back", async () => {
  const limits = { lockout: { after: 3 } };
  const [old, { send }] = [await oldLimiter(limits), await newLimiter(limits)];
  let clients = 0;
  const signIn = (through, status, cookie = "") =>
    through(SIGN_IN, { ip: nthIp(clients++), json: { email: "ann@x.test" }, headers: { cookie } }, status);
  const cookies = await inTurn(
    2,
    async (n) => (await signIn([old, send][n], 200)).headers.get("set-cookie").split(";")[0],
  );
  const guesses = await inTurn(5, async (n) => (await signIn(n % 2 ? send : old, 401)).status);
  expect(guesses).toEqual([401, 401, 401, 429, 429]);
  expect([(await signIn(send, 200, cookies[0])).status, (await signIn(old, 200, cookies[1])).status]).toEqual(
    [200, 200],
  );
});

test("what the last release counted past its cap still counts", async () => {
  const limits = { writeIp: { limit: 30, window: "60s" }, state: { valkeyMegabytes: 1 } };
  const old = await oldLimiter(limits);
  await inTurn(14, (wave) => atOnce(500, (n) => old("/x", { ip: nthIp(500 * wave + n) })));
  await inTurn(20, () => old("/x"));
  expect(await valkey.admin.exists("fh1:wi:1aao:203.0.113.1")).toBe(0);
  const { status } = await newLimiter(limits);
  expect(count(await inTurn(30, () => status("/x")), 200)).toBeLessThanOrEqual(10);
});
