import { describe, expect, test, vi } from "vitest";
import { count, inTurn, nthIp, request, SIGN_IN, setUp } from "./harness.ts";

const once = { limit: 1, window: "60s" };

test("the 429 says how long to wait, and waiting that long is enough", async () => {
  const { limiter, status, advance } = await setUp({ limits: { writeIp: once } });
  expect(await limiter.guard(request())).toBeUndefined();
  advance(20_500);
  const refusal = await limiter.guard(request());
  expect(refusal.status).toBe(429);
  expect(Object.fromEntries(refusal.headers)).toEqual({
    "retry-after": "40",
    "cache-control": "no-store",
    "content-type": "application/json",
  });
  expect(await refusal.json()).toEqual({
    error: "too_many_requests",
    message: "Too many requests. Try again in 40 seconds.",
    retryAfter: 40,
  });
  advance(39_000);
  expect(await status()).toBe(429);
  advance(1000);
  expect(await status()).toBe(200);
});

test("a refused request does not reach the handler", async () => {
  const { limiter } = await setUp({ limits: { writeIp: once } });
  const next = vi.fn(() => new Response());
  await inTurn(3, () => limiter.handle(request(), next));
  expect(next).toHaveBeenCalledOnce();
});

test("with several windows, the wait is the longest that applies", async () => {
  const writeIp = [
    { limit: 1, window: "1s" },
    { limit: 2, window: "1h" },
  ];
  const { send, advance } = await setUp({ limits: { writeIp } });
  const wait = async () => (await send()).headers.get("retry-after");
  expect([await wait(), await wait()]).toEqual([null, "1"]);
  advance(1000);
  expect([await wait(), await wait()]).toEqual([null, "3599"]);
});

describe("custom routes", () => {
  test("match by method and path, in any spelling, on top of the built-in rule", async () => {
    const login = { method: "post", path: "/api/auth/login", limit: 10, window: "15m" };
    const { status } = await setUp({ limits: { routes: { login }, writeIp: { limit: 11, window: "60s" } } });
    expect(
      count(await inTurn(12, (n) => status(n % 2 ? "/API/auth/%6cogin/" : "/api/auth/login")), 200),
    ).toBe(10);
    expect(await inTurn(2, () => status("/api/auth/login", { method: "GET" }))).toEqual([200, 429]);
  });

  test.each([
    ["/files/:id/pdf", "/files/7/pdf", 429],
    ["/files/:id/pdf", "/files/a%2Fb/pdf", 429],
    ["/files/:id/pdf", "/files/7/8/pdf", 200],
    ["/files/*", "/files", 429],
    ["/files/*", "/files/a/b", 429],
    ["/files/*", "/filesystem", 200],
    ["/a.b/:id", "/axb/1", 200],
    ["/Café", "/caf%C3%A9", 429],
    ["/", "/", 429],
  ])("%s asked twice for %s answers %i", async (path, url, expected) => {
    const { status } = await setUp({ limits: { routes: { files: { method: "GET", path, ...once } } } });
    await status(url, { method: "GET" });
    expect(await status(url, { method: "HEAD" })).toBe(expected);
  });

  test("can count by caller, and can replace the built-in rule", async () => {
    const routes = {
      export: { path: "/api/export", by: "caller", ...once },
      hooks: { path: "/api/hooks/*", replace: true, limit: 5, window: "60s" },
    };
    const identify = ({ headers }) => headers.has("x-user") && { user: headers.get("x-user") };
    const { status } = await setUp({ identify, limits: { routes, writeIp: once } });
    const exportAs = (user) => status("/api/export", { headers: { "x-user": user } });
    expect([await exportAs("ann"), await exportAs("bob"), await exportAs("ann")]).toEqual([200, 200, 429]);
    expect(await inTurn(2, () => status("/api/things/..%2Fhooks/x"))).toEqual([200, 429]);
    expect(count(await inTurn(8, () => status("/api/hooks/pay")), 200)).toBe(4);
  });
});

describe("address lists", () => {
  const limits = {
    writeIp: once,
    allow: ["10.0.0.0/8", "2001:db8::/32"],
    deny: ["10.6.6.0/24", "::ffff:192.0.2.0/120"],
  };

  test.each([
    ["10.1.2.3", [200, 200]],
    ["::ffff:10.1.2.3", [200, 200]],
    ["2001:DB8:1::1", [200, 200]],
    ["11.0.0.1", [200, 429]],
    ["10.6.6.6", [403, 403]],
    ["192.0.2.9", [403, 403]],
  ])("%s gets %j", async (ip, expected) => {
    const { status } = await setUp({ limits });
    expect(await inTurn(2, () => status("/x", { ip }))).toEqual(expected);
  });

  test("a denied address gets no pages, and an allowed one cannot guess at an account freely", async () => {
    const { status } = await setUp({ limits });
    expect(await status("/", { method: "GET", ip: "10.6.6.6" })).toBe(403);
    expect(
      count(await inTurn(15, () => status(SIGN_IN, { ip: "10.1.1.1", json: { email: "a@b.c" } })), 200),
    ).toBe(10);
  });
});

test("a shadow rule reports what it would refuse, while other rules still refuse", async () => {
  const limits = { credentialIp: { ...once, shadow: true }, credentialAccount: { limit: 3, window: "1h" } };
  const { status, eventsOf, warnings } = await setUp({ limits });
  expect(await inTurn(4, () => status(SIGN_IN, { json: { email: "a@b.c" } }))).toEqual([200, 200, 200, 429]);
  expect(eventsOf("shadow-refused").map(({ rule }) => rule)).toEqual(["credentialIp", "credentialIp"]);
  expect(eventsOf("refused")).toMatchObject([{ rule: "credentialAccount", retryAfter: 3600 }]);
  expect(warnings().map((line) => JSON.parse(line).event)).toEqual(["shadow-refused", "refused"]);
});

test("a listener that throws does not break a request", async () => {
  const logged = vi.spyOn(console, "error").mockImplementation(() => {});
  const { status } = await setUp({ limits: { writeIp: once }, onEvent: () => JSON.parse("{") });
  expect(await inTurn(2, () => status())).toEqual([200, 429]);
  expect(logged).toHaveBeenCalledOnce();
  logged.mockRestore();
});

describe("RateLimit headers", () => {
  test("are off by default", async () => {
    const { send } = await setUp();
    expect([...(await send()).headers]).toEqual([]);
  });

  test("describe each window, on immutable responses and on the 429", async () => {
    const writeIp = [
      { limit: 1, window: "10s" },
      { limit: 50, window: "1h" },
    ];
    const { limiter, send, advance } = await setUp({ headers: true, limits: { writeIp } });
    const redirect = await limiter.handle(request(), () => Response.redirect("http://app.test/"));
    expect(redirect.status).toBe(302);
    expect(redirect.headers.get("ratelimit-policy")).toBe(
      '"writeIp-10";q=1;w=10, "writeIp-3600";q=50;w=3600',
    );
    advance(4000);
    expect((await send()).headers.get("ratelimit")).toBe('"writeIp-10";r=0;t=6, "writeIp-3600";r=49;t=3596');
  });

  test("show nothing about an account", async () => {
    const { send } = await setUp({ headers: true });
    const responses = await inTurn(11, (n) => send(SIGN_IN, { ip: nthIp(n), json: { email: "a@b.c" } }, 401));
    expect(responses[9].headers.get("ratelimit")).toBe('"credentialIp";r=2;t=10');
    expect(responses[10].headers.get("ratelimit")).toBe('"credentialIp";r=3;t=0');
  });
});
