import { betterAuth } from "better-auth";
import { memoryAdapter } from "better-auth/adapters/memory";
import { describe, expect, test } from "vitest";
import { bridgeOf } from "../../middleware/bridge.ts";
import { count, inTurn, nthIp, request, SIGN_IN, setUp } from "./harness.ts";

const once = { limit: 1, window: "15m" };
const loose = { limit: 1000, window: "10s" };
const JSON_TYPE = "application/json";
const FORM_TYPE = "application/x-www-form-urlencoded";
const typed = (type, body) => ({ headers: { "content-type": type }, body });

describe("the account charged is the one Better Auth signs in", async () => {
  const auth = betterAuth({
    baseURL: "http://app.test",
    secret: "a-secret-of-at-least-thirty-two-characters",
    database: memoryAdapter({ user: [], session: [], account: [], verification: [] }),
    emailAndPassword: {
      enabled: true,
      password: { hash: async (text) => text, verify: async ({ hash, password }) => hash === password },
    },
    telemetry: { enabled: false },
  });
  await auth.api.signUpEmail({ body: { email: "ann@x.test", password: "password", name: "Ann" } });
  const rest = '"password":"password"';

  test.each([
    ["upper case", JSON_TYPE, `{"email":"ANN@X.test",${rest}}`],
    ["JSON escapes", JSON_TYPE, `{"\\u0065mail":"\\u0061nn@x.test",${rest}}`],
    ["a duplicate key", JSON_TYPE, `{"email":"decoy@x.test","email":"ann@x.test",${rest}}`],
    [
      "decoy fields",
      JSON_TYPE,
      `{"username":"decoy","newEmail":"decoy@x.test","email":"ann@x.test",${rest}}`,
    ],
    ["a byte order mark", JSON_TYPE, `\uFEFF{"email":"ann@x.test",${rest}}`],
    ["60 KB of padding", JSON_TYPE, `{"pad":"${"x".repeat(60_000)}","email":"ann@x.test",${rest}}`],
    [
      "JSON that claims to be a form too",
      `Application/JSON; a=${FORM_TYPE}`,
      `{"x":"&email=decoy&","email":"ann@x.test",${rest}}`,
    ],
    ["a form", FORM_TYPE, "email=decoy%40x.test&%65mail=Ann%40x.test&password=password"],
    [
      "a form that is also JSON",
      FORM_TYPE,
      '{"email":"decoy@x.test","x":"&email=ann@x.test&password=password&"}',
    ],
  ])("with %s", async (_, type, body) => {
    const { limiter, status } = await setUp({ limits: { credentialAccount: once } });
    const response = await limiter.handle(request(SIGN_IN, typed(type, body)), auth.handler);
    expect((await response.json()).user.email).toBe("ann@x.test");
    expect(await status(SIGN_IN, { ip: "10.0.0.2", json: { email: "ann@x.test" } })).toBe(429);
    expect(await status(SIGN_IN, { ip: "10.0.0.3", json: { email: "decoy@x.test" } })).toBe(200);
  });
});

describe("bodies", () => {
  test("one past the cap gets 413 without being read to its end", async () => {
    const { status } = await setUp();
    let pulled = 0;
    const endless = new ReadableStream({
      pull: (stream) => void (pulled++ < 1000 && stream.enqueue(new Uint8Array(16_384))),
    });
    expect(await status(SIGN_IN, typed(JSON_TYPE, endless))).toBe(413);
    expect(pulled).toBeLessThan(20);
    expect(await status(SIGN_IN, typed(JSON_TYPE, " ".repeat(65_537)))).toBe(413);
    expect(await status(SIGN_IN, typed(JSON_TYPE, " ".repeat(65_536)))).toBe(200);
    expect(await status("/api/upload", typed(JSON_TYPE, " ".repeat(200_000)))).toBe(200);
  });

  test.each(["{", "null", "[]", '{"email":["a"]}', ""])(
    "%j names no account, and is charged to the address",
    async (body) => {
      const { status } = await setUp();
      expect(await inTurn(4, () => status(SIGN_IN, typed(JSON_TYPE, body), 400))).toEqual([
        400, 400, 400, 429,
      ]);
    },
  );

  test("one that breaks off gets 400, and one already read is a set-up error", async () => {
    const { limiter, status } = await setUp();
    const broken = new ReadableStream({ pull: (stream) => stream.error(new Error("reset")) });
    expect(await status(SIGN_IN, typed(JSON_TYPE, broken))).toBe(400);
    const read = request(SIGN_IN, { json: { email: "a@b.c" } });
    await read.text();
    await expect(limiter.guard(read)).rejects.toMatchObject({ code: "FIRSTHOP_BODY_ALREADY_READ" });
  });
});

describe("the app's own credential route", () => {
  const limits = {
    credentialAccount: once,
    routes: { login: { path: "/login", account: "email", ...loose } },
  };
  const multipart = new FormData();
  multipart.set("email", "ann@x.test");

  test.each([
    ["JSON sent as text", typed("text/plain", '{"email":" Ann@x.test "}'), 429],
    ["a multipart form", { body: multipart }, 429],
    ["a list that coerces to the name", { json: { email: [["ann@x.test"]] } }, 429],
    ["two different names", typed(FORM_TYPE, "email=ann@x.test&email=decoy"), 400],
    ["a form and JSON that disagree", typed(FORM_TYPE, '{"email":"ann@x.test","x":"&email=decoy&"}'), 400],
    ["a compressed body", { json: {}, headers: { "content-encoding": "gzip" } }, 400],
    ["another charset", typed(`${JSON_TYPE}; charset=utf-16`, "{}"), 400],
  ])("is not sidestepped by %s", async (_, init, expected) => {
    const { status } = await setUp({ limits });
    await status("/login", { json: { email: "ann@x.test" } });
    expect(await status("/login", init)).toBe(expected);
  });

  test("does not honour a cookie from Better Auth's path, where the app may have only a catch-all", async () => {
    const { send, status } = await setUp({ limits });
    const json = { email: "ann@x.test" };
    const cookie = (await send(SIGN_IN, { json })).headers.get("set-cookie").split(";")[0];
    await status("/login", { json });
    expect(await status("/login", { json, headers: { cookie } })).toBe(429);
  });

  test("earns a device cookie only if it says that its 2xx means signed in", async () => {
    const strict = { path: "/session", account: "email", signIn: true, ...loose };
    const { send } = await setUp({ limits: { routes: { ...limits.routes, strict } } });
    expect((await send("/login", { json: { email: "a@b.c" } })).headers.has("set-cookie")).toBe(false);
    expect((await send("/session", { json: { email: "a@b.c" } })).headers.has("set-cookie")).toBe(true);
  });
});

test("credential endpoints are charged per address even when signed in, and to no write rule", async () => {
  const { status } = await setUp({ identify: () => ({ user: "ann" }), limits: { writeUser: once } });
  expect(await inTurn(4, (n) => status(SIGN_IN, { json: { email: `${n}@x.test` } }))).toEqual([
    200, 200, 200, 429,
  ]);
  expect(await status("/api/things")).toBe(200);
});

test("mail goes out three times a minute per address, and a polled endpoint is not strict", async () => {
  const { status, advance } = await setUp();
  const ask = (n) => {
    advance(11_000);
    return status("/api/auth/request-password-reset", { json: { email: `${n}@x.test` } });
  };
  expect(await inTurn(4, ask)).toEqual([200, 200, 200, 429]);
  expect(count(await inTurn(12, () => status("/api/auth/device/token")), 200)).toBe(12);
});

describe("an account named by a cookie", () => {
  const PATH = "/api/auth/two-factor/verify-totp";
  const withCookie = (n, value) => ({ ip: nthIp(n), headers: { cookie: `better-auth.two_factor=${value}` } });

  test("is the signed-in user, whichever session they use", async () => {
    const { status } = await setUp({ identify: () => ({ user: "ann" }) });
    expect(count(await inTurn(15, (n) => status("/api/auth/change-password", withCookie(n, n))), 200)).toBe(
      10,
    );
  });

  test("is the cookie's token, however it is spelt, when nobody can look it up", async () => {
    const { status } = await setUp();
    const spellings = ["abc.sig", "%61bc.sig%3D", '"abc.sig"'];
    expect(count(await inTurn(15, (n) => status(PATH, withCookie(n, spellings[n % 3]))), 200)).toBe(10);
  });

  test("is not skipped by using up the look-up budget, or by a look-up that throws", async () => {
    const { limiter, status } = await setUp({ limits: { credentialIp: loose, failedLookups: once } });
    bridgeOf(limiter).resolveAccountsWith(async () => undefined);
    expect(await inTurn(2, (n) => status(PATH, withCookie(0, n)))).toEqual([200, 429]);
    bridgeOf(limiter).resolveAccountsWith(() => Promise.reject(new Error("down")));
    expect(count(await inTurn(15, (n) => status(PATH, withCookie(n + 1, n))), 200)).toBe(10);
  });
});

describe("a direct call", () => {
  const call = { path: "/sign-in/email", body: { email: "Ann@x.test" } };

  test("shares the endpoint's budget and its 429", async () => {
    const { limiter, send } = await setUp({ limits: { credentialAccount: once } });
    const charge = () => bridgeOf(limiter).charge(request("/_serverFn/a"), call);
    expect(await (await charge()).settle({ status: 200 })).toMatch(/^firsthop_device=v1\./);
    const overHttp = await send(SIGN_IN, { json: call.body });
    expect(overHttp.status).toBe(429);
    expect(await (await charge()).refusal.json()).toEqual(await overHttp.json());
    expect(await bridgeOf(limiter).charge(request(), { path: "/get-session" })).toBeUndefined();
  });

  test("is not charged again for a request that was charged on the way in, but a second call is", async () => {
    const { limiter } = await setUp({ limits: { credentialAccount: once } });
    const incoming = request(SIGN_IN, { json: call.body });
    await limiter.guard(incoming);
    expect((await bridgeOf(limiter).charge(incoming, call)).refusal).toBeUndefined();
    expect((await bridgeOf(limiter).charge(incoming, call)).refusal.status).toBe(429);
  });
});
