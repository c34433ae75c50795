import { expect, test } from "vitest";
import { inTurn, setUp } from "./harness.ts";

const PASS = "/api/health?deep=1 0123456789abcdef";
const env = { EDGE_SECRET: "the-proof", FIRSTHOP_HEALTH_PASS: PASS };
const once = { limit: 1, window: "1h" };
const limits = { writeIp: once, routes: { all: { path: "/*", ...once } } };
const check = { method: "GET", ip: null, headers: { "x-firsthop-health": PASS } };

test("health checks spend no budget and cause no warning, under a route's rule too", async () => {
  const { status, events } = await setUp({ env, limits });
  expect(await inTurn(3, () => status("/api/health?deep=1", check))).toEqual([200, 200, 200]);
  expect(await inTurn(2, () => status("/.firsthop/alive", { ...check, method: "HEAD" }))).toEqual([200, 200]);
  expect(events).toEqual([]);
  expect(await status("/api/things", { ip: null })).toBe(200);
});

test.each([
  ["on another path", "/api/things", {}],
  ["under the health path", "/api/health/more", {}],
  ["with another method", "/api/health", { method: "POST" }],
  ["with a wrong secret", "/api/health", { headers: { "x-firsthop-health": PASS.replace(/f$/, "0") } }],
  [
    "through the edge",
    "/api/health",
    { ip: "203.0.113.1", headers: { ...check.headers, "x-firsthop-edge": "the-proof" } },
  ],
])("the pass is worth nothing %s", async (_, path, changes) => {
  const { status } = await setUp({ env, limits });
  expect(await inTurn(2, () => status(path, { ...check, ...changes }))).toEqual([200, 429]);
});
