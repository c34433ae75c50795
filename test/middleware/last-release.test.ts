import { expect, onTestFinished, test } from "vitest";
import { encodeRateLimits } from "../../middleware/settings/encoding.ts";
import { released } from "../support/released.ts";
import { atOnce, count, ENV, inTurn, nthIp, request, SIGN_IN, setUp, valkeyForFile } from "./harness.ts";
import { START } from "./reference.ts";

const valkey = valkeyForFile();
const OLD = `${released()}/dist/middleware`;
const { createLimiter } = await import(`${OLD}/index.js`);

async function oldLimiter(limits) {
  const env = { ...ENV, VALKEY_URL: valkey.url, RATE_LIMITS: encodeRateLimits(limits) };
  const limiter = createLimiter({ env, clock: () => START, timeout: "5s", onEvent() {} });
  onTestFinished(limiter.close);
  await limiter.ready();
  return (path, init, status = 200) =>
    limiter.handle(request(path, init), () => new Response(null, { status }));
}
const newLimiter = (limits) => setUp({ env: { VALKEY_URL: valkey.url }, limits });

test("counters, locks and device cookies carry over", async () => {
  const limits = { lockout: { after: 3 }, writeIp: { limit: 80, window: "60s" } };
  const old = await oldLimiter(limits);
  let clients = 0;
  const signIn = (through, status, cookie = "") =>
    through(SIGN_IN, { ip: nthIp(clients++), json: { email: "ann@x.test" }, headers: { cookie } }, status);
  const [cookie] = (await signIn(old, 200)).headers.get("set-cookie").split(";");
  await inTurn(2, () => signIn(old, 401));
  await inTurn(70, () => old("/x", { ip: "203.0.113.200" }));

  const { send, status } = await newLimiter(limits);
  expect(await inTurn(2, async () => (await signIn(send, 401)).status)).toEqual([401, 429]);
  expect((await signIn(send, 200, cookie)).status).toBe(200);
  expect(count(await inTurn(20, () => status("/x", { ip: "203.0.113.200" })), 200)).toBe(10);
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
