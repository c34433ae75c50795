/** Ways around a limit. Those that need Better Auth are in ../auth/abuse.test.ts. */
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { atOnce, count, inTurn, nthIp, request, SIGN_IN, setUp, valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const ann = { email: "ann@x.test" };
const login = { method: "POST", path: "/login", limit: 1000, window: "15m", account: "email", signIn: true };
const withValkey = (options) => setUp({ env: { VALKEY_URL: valkey.url }, ...options });
const cookieOf = (response) => response.headers.get("set-cookie").split(";")[0];

test.each([{ replace: true }, { account: "email" }])(
  "a shadow route with %j leaves the built-in rule on",
  async (more) => {
    const routes = { trial: { path: "/api/things", limit: 50, window: "60s", shadow: true, ...more } };
    const { status } = await setUp({ limits: { routes, writeIp: { limit: 2, window: "60s" } } });
    expect(await inTurn(3, () => status("/api/things", { json: ann }))).toEqual([200, 200, 429]);
  },
);

test("a shadow route does not hide another route's account", async () => {
  const { status } = await setUp({ limits: { routes: { trial: { ...login, shadow: true }, login } } });
  expect(count(await inTurn(12, (n) => status("/login", { ip: nthIp(n), json: ann }, 401)), 401)).toBe(10);
});

test.each([
  ["one process", async (options) => [await setUp(options)]],
  ["two replicas", async (options) => [await withValkey(options), await withValkey(options)]],
])("in %s, guesses sent together stop at the lockout", async (_, open) => {
  const limits = { credentialAccount: { limit: 100, window: "15m" }, lockout: { after: 5 } };
  const replicas = await open({ limits });
  const check = vi.fn(() => sleep(30, new Response(null, { status: 401 })));
  const guess = (n) =>
    replicas[n % replicas.length].limiter.handle(request(SIGN_IN, { ip: nthIp(n), json: ann }), check);
  const refusals = (await atOnce(100, guess)).filter(({ status }) => status === 429);
  expect(check).toHaveBeenCalledTimes(5);
  expect(new Set(refusals.map(({ headers }) => headers.get("retry-after") >= 60))).toEqual(new Set([true]));

  for (const { advance } of replicas) advance(61_000);
  await atOnce(100, guess);
  expect(check).toHaveBeenCalledTimes(6);
});

describe.each([
  ["one address", () => "203.0.113.1", 3],
  ["an address on the allow list", () => "10.0.0.1", 10],
])("300 password changes from %s", (_, ip, admitted) => {
  test.each([
    ["in turn", inTurn, admitted],
    ["at once", atOnce, 10],
  ])("%s cost few look-ups", async (_, send, most) => {
    const identify = vi.fn(() => sleep(20, { user: "ann" }));
    const { status } = await withValkey({ identify, limits: { allow: ["10.0.0.1"] } });
    const change = () =>
      status("/api/auth/change-password", { ip: ip(), json: {}, headers: { cookie: "s=1" } }, 400);
    expect(count(await send(300, change), 400)).toBe(admitted);
    expect(identify.mock.calls.length).toBeLessThanOrEqual(most);
  });
});

test.each(["before its call is sent", "while it waits"])(
  "a stall of the app %s is no outage",
  async (when) => {
    const options = { limits: { writeIp: { limit: 1, window: "1h" } }, timeout: "400ms" };
    const [other, stalled] = [await withValkey(options), await withValkey(options)];
    await other.status();
    await stalled.status("/x", { ip: nthIp(1) });
    // The script must then be sent again, which takes a second round trip.
    await valkey.admin.script("FLUSH");
    const answer = stalled.status();
    if (when === "while it waits") await new Promise(setImmediate);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
    expect([await answer, await stalled.status(), stalled.eventsOf("store-down")]).toEqual([429, 429, []]);
  },
);

test("a stall while the app starts is no outage", async () => {
  const starting = withValkey({ timeout: undefined });
  await new Promise(process.nextTick);
  await new Promise(setImmediate);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
  expect((await starting).events).toEqual([]);
});

test.each([
  [8, 401],
  [9, 400],
  [10_000, 400],
])("an account nested %i deep gets %i", async (depth, expected) => {
  const { status } = await setUp({ limits: { routes: { login } } });
  const body = `{"email":${"[".repeat(depth)}"ann@x.test"${"]".repeat(depth)}}`;
  expect(await status("/login", { body }, 401)).toBe(expected);
  expect(await status(SIGN_IN, { body }, 401)).toBe(401);
});

describe("forgetDevices", () => {
  const limits = {
    routes: { login },
    credentialAccount: { limit: 100, window: "15m" },
    lockout: { after: 1 },
  };
  let clients = 0;
  const attempt = ({ send }, status, cookie = "") =>
    send("/login", { ip: nthIp(clients++), json: ann, headers: { cookie } }, status);

  test.each([
    ["one process", () => setUp({ limits }).then((app) => [app, app])],
    ["two replicas", () => inTurn(2, () => withValkey({ limits }))],
  ])("in %s revokes earlier cookies each time, and no later one", async (_, open) => {
    const [here, there] = await open();
    const cookies = await inTurn(3, async () => {
      await here.limiter.forgetDevices({ email: " Ann@X.test" });
      return cookieOf(await attempt(there, 200));
    });
    await attempt(there, 401);
    expect(await inTurn(3, async (n) => (await attempt(there, 200, cookies[n])).status)).toEqual([
      429, 429, 200,
    ]);
  });

  test("during an outage reaches the other replicas afterwards", async () => {
    const [here, there] = await inTurn(2, () => withValkey({ limits }));
    const cookie = cookieOf(await attempt(there, 200));
    await attempt(there, 401);
    await valkey.fill();
    await here.limiter.forgetDevices(ann);
    await valkey.unfill();
    await vi.waitFor(async () => expect((await attempt(there, 200, cookie)).status).toBe(429), 5000);
  });

  test("needs a name", async () => {
    await expect((await setUp()).limiter.forgetDevices("ann")).rejects.toThrow('"ann" is not an account');
  });
});
