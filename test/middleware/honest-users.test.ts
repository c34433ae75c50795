/** People whom a limiter must not refuse. Those behind a flood are in bounded-state.test.ts. */
import { describe, expect, test, vi } from "vitest";
import { atOnce, count, inTurn, nthIp, request, SIGN_IN, setUp, valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const once = { limit: 1, window: "60s" };
const ann = { email: "ann@x.test" };
const login = { method: "POST", path: "/login", limit: 1000, window: "15m", account: "email" };
const lockOnly = { credentialAccount: { limit: 1000, window: "15m" }, lockout: { after: 3 } };

describe.each(["memory", "Valkey"])("in %s", (store) => {
  const open = (options) => setUp({ env: { VALKEY_URL: store === "Valkey" ? valkey.url : "" }, ...options });
  const refunding = { credentialIp: { limit: 3, window: "10s", refundOnSuccess: true } };

  test.each([
    [{}, 35],
    [refunding, 0],
  ])("with %j, %i of 50 people who sign in from one address see a 429", async (limits, refused) => {
    const { status, advance } = await open({ limits });
    const statuses = await inTurn(50, (n) => {
      advance(1000);
      return status(SIGN_IN, { json: { email: `${n}@x.test` } });
    });
    expect(count(statuses, 429)).toBe(refused);
  });

  test("a success gives back its own charge, and no guess's", async () => {
    const { status } = await open({ limits: refunding });
    const answers = [401, 200, 200, 401, 200, 200, 401, 200];
    const statuses = await inTurn(8, (n) => status(SIGN_IN, { json: { email: `${n}@x.test` } }, answers[n]));
    expect(statuses).toEqual([...answers.slice(0, -1), 429]);
  });

  test.each(["/sign-up/email", "/sign-in/social", "/SIGN-IN/email"])(
    "a 200 from %s gives nothing back",
    async (path) => {
      const { status } = await open({ limits: refunding });
      expect(await inTurn(4, () => status(`/api/auth${path}`, { json: ann }))).toEqual([200, 200, 200, 429]);
    },
  );

  test("a success that comes after its charge has aged out gives back nothing", async () => {
    const { limiter, status, advance } = await open({ limits: refunding });
    await limiter.handle(request(SIGN_IN, { json: ann }), async () => {
      advance(10_000);
      await inTurn(3, () => status(SIGN_IN, { json: ann }, 401));
      return new Response();
    });
    expect(await status(SIGN_IN, { json: ann })).toBe(429);
  });

  test("right passwords sent together all pass, though few may be pending at once", async () => {
    const { status } = await open({ limits: lockOnly });
    expect(count(await atOnce(12, (n) => status(SIGN_IN, { ip: nthIp(n), json: ann })), 200)).toBe(12);
  });

  test("an attempt whose outcome never comes holds its place for 30 seconds", async () => {
    const { limiter, status, advance } = await open({ limits: { lockout: { after: 1 } } });
    await new Promise((reached) =>
      limiter.handle(request(SIGN_IN, { json: ann }), () => new Promise(reached)),
    );
    advance(30_000);
    expect(await status(SIGN_IN, { json: ann })).toBe(200);
  });
});

describe("Better Auth's single endpoints", () => {
  const CHECK = "/api/auth/is-username-available";
  const INVITE = "/api/auth/organization/invite-member";

  test("typing a name blocks neither the sign-up nor that name's owner, and is still limited", async () => {
    const { status } = await setUp();
    expect(count(await inTurn(70, () => status(CHECK, { json: { username: "ann" } })), 200)).toBe(60);
    expect(await status("/api/auth/sign-up/email", { json: ann })).toBe(200);
    expect(await status("/api/auth/sign-in/username", { json: { username: "ann" } })).toBe(200);
  });

  test("invitations are counted for each inviter and each invitee, and spend no recovery budget", async () => {
    const { status } = await setUp({ identify: ({ headers }) => ({ user: headers.get("x-user") }) });
    const invite = (user, email) => status(INVITE, { json: { email }, headers: { "x-user": user } });
    expect(count(await inTurn(110, (n) => invite("bob", `${n}@x.test`)), 200)).toBe(100);
    expect(count(await inTurn(15, () => invite("eve", ann.email)), 200)).toBe(10);
    expect(await status("/api/auth/request-password-reset", { json: ann })).toBe(200);
  });

  test.each([
    [CHECK, CHECK, 80],
    [INVITE, INVITE, 80],
    ["/api/auth/sign-up/email", "/api/auth/sign-up/email", 80],
    ["/api/auth/request-password-reset", "/api/auth/request-password-reset", 80],
    ["/api/*", SIGN_IN, 3],
    ["/api/auth/sign-in/:how", SIGN_IN, 3],
  ])("a route that replaces %s lets %s be called %i times", async (path, called, times) => {
    const { status } = await setUp({
      limits: { routes: { own: { path, limit: 80, window: "1h", replace: true } } },
    });
    expect(count(await inTurn(90, (n) => status(called, { json: { email: `${n}@x.test` } })), 200)).toBe(
      times,
    );
  });

  test("a loosened endpoint still guards the account", async () => {
    const routes = { own: { path: SIGN_IN, limit: 80, window: "1h", replace: true } };
    const { status } = await setUp({ limits: { routes } });
    expect(count(await inTurn(20, () => status(SIGN_IN, { json: ann }, 401)), 401)).toBe(10);
  });
});

describe("a CORS preflight", () => {
  const headers = { origin: "https://other.test", "access-control-request-method": "POST" };
  const routes = {
    all: { path: "/api/things", ...once },
    named: { path: "/api/named", method: "OPTIONS", ...once },
  };
  const preflight = (more) => ({ method: "OPTIONS", headers: { ...headers, ...more } });

  test("spends nothing, and is answered when the client is over its limit", async () => {
    const { status } = await setUp({ limits: { writeIp: once, routes } });
    const pair = async () => [await status("/api/things", preflight()), await status("/api/things")];
    expect(await inTurn(2, pair)).toEqual([
      [200, 200],
      [200, 429],
    ]);
  });

  test.each([
    ["by a route that names OPTIONS", "/api/named", preflight()],
    ["if it has a cookie", "/api/x", preflight({ cookie: "a=b" })],
    ["if it has a body", "/api/x", preflight({ "content-length": "2" })],
    ["if it is a plain OPTIONS", "/api/x", { method: "OPTIONS" }],
  ])("is counted %s", async (_, path, init) => {
    const { status } = await setUp({ limits: { writeIp: once, routes } });
    expect(await inTurn(2, () => status(path, init))).toEqual([200, 429]);
  });

  test("from a denied address is refused", async () => {
    const { status } = await setUp({ limits: { deny: ["203.0.113.0/24"] } });
    expect(await status("/api/things", preflight())).toBe(403);
  });
});

describe("a limiter that is mounted twice", () => {
  const mounts = {
    handle: (limiter, next) => (incoming) => limiter.handle(incoming, next),
    guard: (limiter, next) => async (incoming) => (await limiter.guard(incoming)) ?? next(incoming),
  };

  test.each([
    ["handle", "handle"],
    ["guard", "handle"],
    ["handle", "guard"],
  ])("as %s and %s charges once, and counts a failure once", async (outer, inner) => {
    const limits = { ...lockOnly, writeIp: { limit: 4, window: "60s" } };
    const { limiter } = await setUp({ limits, headers: true });
    const app = mounts[outer](
      limiter,
      mounts[inner](limiter, () => new Response(null, { status: 401 })),
    );
    const writes = await inTurn(5, () => app(request()));
    expect(writes.map(({ headers }) => headers.get("ratelimit"))).toEqual(
      [3, 2, 1, 0, 0].map((left) => `"writeIp";r=${left};t=60`),
    );
    const guesses = await inTurn(
      4,
      async (n) => (await app(request(SIGN_IN, { ip: nthIp(n), json: ann }))).status,
    );
    expect(guesses).toEqual([401, 401, 401, 429]);
  });

  test("still charges a Request that is sent again", async () => {
    const { limiter } = await setUp({ limits: { writeIp: { limit: 3, window: "60s" } } });
    const again = request();
    await inTurn(2, () => limiter.handle(again, () => new Response()));
    expect(await inTurn(2, async () => (await limiter.guard(again))?.status)).toEqual([undefined, 429]);
  });
});

describe("an own sign-in route", () => {
  async function setUpLogin(signIn) {
    const app = await setUp({ limits: { ...lockOnly, routes: { login: { ...login, signIn } } } });
    let clients = 0;
    const attempt = (status, result) =>
      app.limiter.handle(request("/login", { ip: nthIp(clients++), json: ann }), async (incoming) => {
        if (result) await app.limiter.reportSignIn(incoming, result);
        return new Response(null, { status });
      });
    return {
      ...app,
      attempt,
      statuses: (times, ...args) => inTurn(times, async () => (await attempt(...args)).status),
    };
  }

  test("that answers 303 clears failures and gives the cookie, and its other answers are failures", async () => {
    const { attempt, statuses } = await setUpLogin({ success: [303] });
    for (let round = 0; round < 3; round++) {
      expect(await statuses(2, 401)).toEqual([401, 401]);
      expect((await attempt(303)).headers.get("set-cookie")).toMatch(/^firsthop_device=/);
    }
    expect((await attempt(200)).headers.get("set-cookie")).toBeNull();
    expect(await statuses(3, 302)).toEqual([302, 302, 429]);
  });

  test("may throw its redirect", async () => {
    const { limiter, statuses } = await setUpLogin({ success: [303] });
    await statuses(2, 401);
    const redirect = Response.redirect("http://app.test/", 303);
    await expect(
      limiter.handle(request("/login", { json: ann }), () => Promise.reject(redirect)),
    ).rejects.toBe(redirect);
    expect(await statuses(4, 401)).toEqual([401, 401, 401, 429]);
  });

  test("may report what its status does not tell", async () => {
    const { attempt, statuses } = await setUpLogin(true);
    expect((await attempt(200, "failure")).headers.get("set-cookie")).toBeNull();
    expect((await attempt(302, "success")).headers.get("set-cookie")).toMatch(/^firsthop_device=/);
    expect(count(await statuses(20, 400, "unchecked"), 400)).toBe(20);
    expect(await statuses(4, 200, "failure")).toEqual([200, 200, 200, 429]);
  });

  test("is told of a report that cannot count", async () => {
    const { limiter, warnings } = await setUpLogin(true);
    await expect(limiter.reportSignIn(request(), true)).rejects.toThrow(
      "true is not a result. Pass one of: success,",
    );
    await limiter.reportSignIn(request("/login"), "success");
    expect(warnings()).toEqual([expect.stringContaining("[report-ignored]")]);
  });

  test.each([
    [{ success: ["303"] }, 'signIn.success[0]: "303" is not a status from 200 to 399'],
    [{ success: 303 }, "signIn.success: 303 is not a list"],
    [303, "signIn: 303 is not true, false or a list of successes. Write true, or { success: [303] }"],
  ])("with signIn: %j is refused", async (signIn, message) => {
    await expect(setUpLogin(signIn)).rejects.toThrow(message);
  });
});

test("a shadow route refuses nothing and spends no real budget, whatever rules it brings", async () => {
  const routes = { login: { ...login, signIn: true, mail: true, shadow: true } };
  const { status, eventsOf } = await setUp({ limits: { routes } });
  expect(count(await inTurn(15, () => status("/login", { json: ann }, 401)), 401)).toBe(15);
  expect(await status("/login", { json: { ...ann, padding: "x".repeat(70_000) } })).toBe(200);
  expect(new Set(eventsOf("shadow-refused").map(({ rule }) => rule))).toEqual(
    new Set(["credentialIp", "credentialAccount", "mailIp", "lockout"]),
  );
  expect(await status("/api/auth/request-password-reset", { json: ann })).toBe(200);
});

test("an address on the allow list is not refused for failed look-ups", async () => {
  const identify = vi.fn(() => undefined);
  const { status } = await setUp({ identify, limits: { allow: ["203.0.113.1"] } });
  const change = (n) =>
    status("/api/auth/change-password", { json: {}, headers: { cookie: `a.session_token=${n}` } }, 401);
  expect(count(await inTurn(30, change), 401)).toBe(30);
  expect(identify).toHaveBeenCalledTimes(30);
});
