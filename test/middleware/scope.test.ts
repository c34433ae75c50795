import { describe, expect, test, vi } from "vitest";
import { atOnce, count, inTurn, request, SIGN_IN, setUp } from "./harness.ts";

const once = { limit: 1, window: "60s" };

describe("which requests are limited", () => {
  test.each([
    ["POST", "/anything"],
    ["DELETE", "/"],
    ["OPTIONS", SIGN_IN],
    ["PATCH", "/page"],
    ...[
      "/api",
      "/api/things?x=1",
      "/API/things",
      "/%61pi/things",
      "/%41PI/things/",
      "//api//things",
      "/api/things%20",
      "/api%2Fthings",
      "/api;v=1/things",
      "/page/../api/things",
      "/api/things/..%2F..%2Fpage",
      "/%61pi/%zz%ff",
      "/api/auth/get-session",
    ].map((path) => ["GET", path]),
  ])("%s %s is", async (method, path) => {
    const { status } = await setUp({ limits: { writeIp: once } });
    expect(await inTurn(2, () => status(path, { method }))).toEqual([200, 429]);
  });

  test.each(["/", "/apiary", "/docs/api/things", "/_serverFn/abc?next=/api/x", "/page#/api/"])(
    "GET and HEAD %s are not, and look nobody up",
    async (path) => {
      const identify = vi.fn();
      const { status } = await setUp({ limits: { writeIp: once }, identify });
      expect(await inTurn(4, (n) => status(path, { method: n % 2 ? "GET" : "HEAD" }))).toEqual([
        200, 200, 200, 200,
      ]);
      expect(identify).not.toHaveBeenCalled();
    },
  );

  test("every spelling of a credential endpoint shares its limit", async () => {
    const { status } = await setUp({ limits: { credentialIp: once } });
    await status(SIGN_IN);
    for (const path of [
      "/API/Auth/SIGN-IN/email/",
      "/api/auth/sign-in/%65mail",
      "/api//auth/sign-in/email%20",
    ]) {
      expect(await status(path), path).toBe(429);
    }
  });

  test("auth mounted outside /api is still covered", async () => {
    const { status } = await setUp({ authBasePath: "/Auth/", limits: { writeIp: once, credentialIp: once } });
    expect(await inTurn(2, () => status("/auth/get-session", { method: "GET" }))).toEqual([200, 429]);
    expect(await inTurn(2, () => status("/auth/sign-in/email"))).toEqual([200, 429]);
  });
});

describe("the client's address", () => {
  test.each([
    ["192.0.2.1", "::ffff:192.0.2.1", 429],
    ["192.0.2.1", "::FFFF:C000:0201", 429],
    ["2001:db8::1", "2001:0DB8:0:0:ffff:0:0:2", 429],
    ["2001:db8::1", "[2001:db8::1]", 429],
    ["fe80::1", "fe80::1%eth0", 429],
    ["2001:db8::1", "2001:db8:0:1::1", 200],
    ["::ffff:192.0.2.1", "::ffff:192.0.2.2", 200],
  ])("after %s, %s gets %i", async (first, second, expected) => {
    const { status, events } = await setUp({ limits: { writeIp: once } });
    await status("/x", { ip: first });
    expect(await status("/x", { ip: second })).toBe(expected);
    expect(events.map(({ type }) => type)).not.toContain("no-client-ip");
  });

  test("other headers are ignored", async () => {
    const { status } = await setUp({ limits: { writeIp: once } });
    const forged = (n) =>
      status("/x", { headers: { "x-forwarded-for": `10.0.0.${n}`, "cf-connecting-ip": `10.0.0.${n}` } });
    expect(await inTurn(2, forged)).toEqual([200, 429]);
  });

  test("missing and malformed addresses share one budget, with one warning", async () => {
    const { status, warnings } = await setUp({ limits: { writeIp: once } });
    expect(await status("/x", { ip: null })).toBe(200);
    for (const ip of ["junk", "1.2.3.4, 5.6.7.8", "010.1.1.1", "1.2.3", "1.2.3.4:80", "256.1.1.1", "::g"]) {
      expect(await status("/x", { ip }), ip).toBe(429);
    }
    expect(await status("/x")).toBe(200);
    expect(warnings()).toEqual([
      expect.stringContaining("X-Real-Ip header (CLIENT_IP_HEADER) is missing"),
      expect.stringContaining("over its limit"),
    ]);
  });

  test("with EDGE_SECRET, an address is believed only with the edge's proof", async () => {
    const { limiter, status } = await setUp({
      env: { EDGE_SECRET: "proof" },
      limits: { writeIp: once, allow: ["10.0.0.2"] },
    });
    expect(await status("/x", { ip: "10.0.0.1" })).toBe(200);
    expect(await status("/x", { ip: "10.0.0.2", headers: { "x-firsthop-edge": "proog" } })).toBe(429);
    const fromEdge = { ip: "10.0.0.1", headers: { "x-firsthop-edge": "proof" } };
    expect(await status("/x", fromEdge)).toBe(200);
    expect(limiter.clientAddress(request("/x", fromEdge))).toBe("10.0.0.1");
    expect(limiter.clientAddress(request("/x"))).toBeUndefined();
  });

  test("the socket's address is used only where no header is named", async () => {
    const socketAddress = () => "::ffff:10.9.9.9";
    const direct = await setUp({ env: { CLIENT_IP_HEADER: "" }, socketAddress });
    const proxied = await setUp({ socketAddress });
    expect(direct.limiter.clientAddress(request())).toBe("10.9.9.9");
    expect(proxied.limiter.clientAddress(request())).toBe("203.0.113.1");
  });
});

describe("who is charged", () => {
  const known = {
    ann: { user: "ann" },
    free: { apiKey: "k1" },
    pro: { apiKey: "k2", plan: "pro" },
    odd: { apiKey: "k3", plan: "constructor" },
    own: { apiKey: "k4", plan: "pro", limit: { limit: 5, window: "1h" } },
  };
  const identify = async (incoming) => known[incoming.headers.get("x-api-key")];
  const as = (name, ip) => ({ headers: { "x-api-key": name }, ...(ip && { ip }) });
  const per = (limit) => ({ limit, window: "60s" });

  test.each([
    ["ann", 2],
    ["free", 3],
    ["pro", 4],
    ["odd", 3],
    ["own", 5],
  ])("%s gets %i requests across addresses, and the address keeps its own", async (name, limit) => {
    const limits = { writeIp: once, writeUser: per(2), apiKey: per(3), plans: { pro: per(4) } };
    const { status } = await setUp({ identify, limits });
    expect(count(await inTurn(8, (n) => status("/x", as(name, `10.0.0.${n % 2}`))), 200)).toBe(limit);
    expect(await status("/x", { ip: "10.0.0.1" })).toBe(200);
  });

  test("invented keys count against the address and buy 20 look-ups, even sent at once", async () => {
    const lookUp = vi.fn(() => new Promise((resolve) => setTimeout(resolve, 2)));
    const { status, advance } = await setUp({ identify: lookUp });
    expect(count(await atOnce(150, (n) => status("/x", as(`invented-${n}`))), 200)).toBe(100);
    expect(lookUp).toHaveBeenCalledTimes(20);
    advance(60_000);
    await status("/x", { headers: { cookie: "session=invented" } });
    expect(lookUp).toHaveBeenCalledTimes(21);
  });

  test("a burst from a real user is not mistaken for failed look-ups", async () => {
    const { status } = await setUp({ identify, limits: { writeIp: once } });
    expect(count(await atOnce(200, () => status("/x", as("ann"))), 200)).toBe(200);
  });

  test("a neighbour's invented keys do not demote a caller who verified before", async () => {
    const { status } = await setUp({ identify, limits: { writeIp: once } });
    await status("/x", as("ann"));
    await inTurn(30, (n) => status("/x", as(`invented-${n}`)));
    expect([await status("/x", as("ann")), await status("/x", as("free"))]).toEqual([200, 429]);
  });

  test("requests that offer no credential use none of the look-up budget", async () => {
    const credentialOf = (incoming) => incoming.headers.get("x-api-key");
    const { status } = await setUp({ identify, credentialOf, limits: { writeIp: once } });
    await inTurn(30, () => status("/x", { headers: { cookie: "theme=dark" } }));
    expect(await status("/x", as("ann"))).toBe(200);
  });

  test("a look-up that throws counts as anonymous, and its message is not logged", async () => {
    const failing = () => Promise.reject(new Error("no row for sk_live_123"));
    const { status, warnings, events } = await setUp({ identify: failing, limits: { writeIp: once } });
    expect(await inTurn(2, () => status("/x", as("sk_live_123")))).toEqual([200, 429]);
    expect(warnings()).toEqual([
      expect.stringContaining("lookup-error"),
      expect.stringContaining("over its limit"),
    ]);
    expect(JSON.stringify([warnings(), events])).not.toContain("sk_live");
  });

  test("a key's own limit is checked", async () => {
    const { send } = await setUp({ identify: () => ({ apiKey: "k", limit: { limit: 0, window: "1s" } }) });
    await expect(send("/x")).rejects.toMatchObject({ code: "FIRSTHOP_BAD_LIMITS" });
  });
});

test("a revoked key that keeps calling costs its address one look-up, and the valid keys nothing", async () => {
  const looked = [];
  const identify = ({ headers }) => {
    const apiKey = headers.get("x-api-key");
    looked.push(apiKey);
    return apiKey === "revoked" ? undefined : { apiKey };
  };
  const { status, advance } = await setUp({ identify });
  const call = (key) => status("/api/things", { headers: { "x-api-key": key } });
  await inTurn(25, () => call("revoked"));
  expect(looked).toEqual(["revoked"]);
  for (let second = 0; second < 25; second++) await call("revoked").then(() => advance(1000));
  expect(count(await inTurn(200, (n) => call(`valid-${n % 4}`)), 200)).toBe(200);
});

test.for([{ basePath: "/shop" }, { authBasePath: "/shop/api/auth" }])(
  "under %j, the API, the routes and the sign-in are limited, and pages are not",
  async (options) => {
    const twice = { limit: 2, window: "1m" };
    const limits = { writeIp: twice, routes: { feed: { path: "/feed", ...twice } } };
    const { status, send } = await setUp({ ...options, limits });
    const thrice = (path) => inTurn(3, () => status(path, { method: "GET" }));
    expect(await thrice("/shop/api/things")).toEqual([200, 200, 429]);
    expect(await thrice("/shop/feed")).toEqual([200, 200, 429]);
    expect(await thrice("/shop/docs/api/things")).toEqual([200, 200, 200]);
    const signedIn = await send("/shop/api/auth/sign-in/email", { json: { email: "ann@x.test" } });
    expect(signedIn.headers.get("set-cookie")).toContain("firsthop_device=");
  },
);
