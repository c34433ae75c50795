import { afterAll, beforeAll, beforeEach, onTestFinished, vi } from "vitest";
import { createLimiter } from "../../middleware/index.ts";
import { startValkey } from "../support/valkey.ts";

export const ENV = { CLIENT_IP_HEADER: "X-Real-Ip", RATE_LIMIT_SECRET: "a-secret-for-the-tests-only" };
export const SIGN_IN = "/api/auth/sign-in/email";
/** Long enough that a busy test machine is not mistaken for an outage. */
export const PATIENT = "5s";

export function request(
  path = "/api/things",
  { ip = "203.0.113.1", method = "POST", json, body, headers } = {},
) {
  return new Request(`http://app.test${path}`, {
    method,
    headers: {
      ...(ip && { "x-real-ip": ip }),
      ...(json && { "content-type": "application/json" }),
      ...headers,
    },
    body: json ? JSON.stringify(json) : body,
    duplex: "half",
  });
}

export const nthIp = (n) => `10.${(n >> 16) & 255}.${(n >> 8) & 255}.${n & 255}`;
export const count = (statuses, status) => statuses.filter((each) => each === status).length;

export async function inTurn(times, action) {
  const results = [];
  for (let index = 0; index < times; index++) results.push(await action(index));
  return results;
}

export const atOnce = (times, action) =>
  Promise.all(Array.from({ length: times }, (_, index) => action(index)));

/** A limiter for one test, on a clock that the test moves unless it passes `clock: undefined`. */
export async function setUp({ env, ...options } = {}) {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  const events = [];
  let now = 1_800_000_000_000;
  const limiter = createLimiter({
    env: { ...ENV, ...env },
    clock: () => now,
    timeout: PATIENT,
    onEvent: (event) => events.push(event),
    ...options,
  });
  onTestFinished(async () => {
    await limiter.close();
    warn.mockRestore();
  });
  await limiter.ready();
  const send = (path, init, answer = 200) =>
    limiter.handle(request(path, init), () => new Response(null, { status: answer }));
  return {
    limiter,
    events,
    warnings: () => warn.mock.calls.map(([line]) => line),
    eventsOf: (type) => events.filter((event) => event.type === type),
    send,
    status: async (...args) => (await send(...args)).status,
    advance(ms) {
      now += ms;
    },
  };
}

/** One Valkey for a test file, working and empty at the start of each test. */
export function valkeyForFile(options) {
  const valkey = {};
  beforeAll(async () => void Object.assign(valkey, await startValkey(options)));
  beforeEach(async () => {
    await valkey.start();
    valkey.thaw();
    await valkey.unfill();
    await valkey.admin.flushall();
  });
  afterAll(() => valkey.close?.());
  return valkey;
}

export async function scriptCalls(valkey) {
  const stats = await valkey.admin.info("commandstats");
  return [...stats.matchAll(/cmdstat_eval(?:sha)?:calls=(\d+)/g)].reduce(
    (sum, [, calls]) => sum + Number(calls),
    0,
  );
}
