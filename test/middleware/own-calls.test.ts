/** An app that calls itself while it renders a page. */
import { IncomingMessage, ServerResponse } from "node:http";
import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { nodeLimiter } from "../../middleware/node/index.ts";
import { freePort } from "../support/valkey.ts";
import { count, inTurn, nthIp, request, SIGN_IN, setUp } from "./harness.ts";
import { listening } from "./serve.ts";

const env = { EDGE_SECRET: "the-edge's-proof" };
const proven = { "x-firsthop-edge": env.EDGE_SECRET };

/** As SvelteKit's `event.fetch` does: the inner request passes the hooks again, with none of the edge's headers. */
async function pageCalling(path, init, limits) {
  const { limiter, eventsOf } = await setUp({ env, limits });
  const inner = () => limiter.handle(request(path, { ip: null, ...init }), () => new Response());
  const visit = async (ip) =>
    (await limiter.handle(request("/", { ip, method: "GET", headers: proven }), inner)).status;
  return { visit, inner, eventsOf };
}

test("a page's calls to its own API refuse no visitor, and the same request from outside is limited", async () => {
  const { visit, inner, eventsOf } = await pageCalling("/api/products", { method: "GET" });
  expect(count(await inTurn(130, (n) => visit(nthIp(n))), 200)).toBe(130);
  expect(count(await inTurn(130, () => visit(nthIp(0))), 200)).toBe(130);
  expect(eventsOf("no-client-ip")).toEqual([]);
  expect(count(await inTurn(130, async () => (await inner()).status), 429)).toBe(30);
});

test.for([
  ["a sign-in", SIGN_IN, {}],
  ["a route's rule", "/api/search", { routes: { search: { path: "/api/search", limit: 3, window: "1m" } } }],
])("%s that a page calls is counted for the visitor", async ([, path, limits]) => {
  const { visit } = await pageCalling(path, { json: {} }, limits);
  expect(await inTurn(4, () => visit(nthIp(1)))).toEqual([200, 200, 200, 429]);
  expect(await visit(nthIp(2))).toBe(200);
});

test("Nuxt's made-up socket is no client, unless clients come that way too. A real one that has closed is", async () => {
  const { limiter, advance } = await setUp({ env });
  const limit = nodeLimiter(limiter);
  const call = (remoteAddress) =>
    new Promise((resolve) => {
      const incoming = new IncomingMessage(Object.assign(new PassThrough(), { remoteAddress }));
      Object.assign(incoming, { method: "GET", url: "/api/products" });
      const outgoing = Object.assign(new ServerResponse(incoming), {
        end: () => resolve(outgoing.statusCode),
      });
      limit(incoming, outgoing, () => resolve(200));
    });
  expect(count(await inTurn(130, () => call("")), 200)).toBe(100);
  advance(60_000);
  await call("192.0.2.1");
  expect(count(await inTurn(130, () => call("")), 200)).toBe(130);
  expect(count(await inTurn(130, () => call(undefined)), 200)).toBe(99);
});

test("a fetch of the app's own port is no client, and its token goes nowhere else", async () => {
  const port = await freePort();
  const limits = { writeIp: { limit: 2, window: "1m" } };
  const limit = nodeLimiter((await setUp({ env: { ...env, PORT: String(port) }, limits })).limiter);
  const echo = (incoming, outgoing) =>
    limit(incoming, outgoing, () => outgoing.end(incoming.headers["x-firsthop-own-call"]));
  const [own, other] = [await listening(echo, port), await listening(echo)];
  const statuses = (origin, headers) =>
    inTurn(3, async () => (await fetch(`${origin}/api/products`, { headers })).status);

  expect(await statuses(own.origin)).toEqual([200, 200, 200]);
  expect(await (await fetch(other.origin)).text()).toBe("");
  expect(await statuses(other.origin, { "x-firsthop-own-call": "a".repeat(36) })).toEqual([200, 200, 429]);
  const token = await (await fetch(own.origin)).text();
  const throughEdge = { ...proven, "x-real-ip": nthIp(1), "x-firsthop-own-call": token };
  expect(await statuses(other.origin, throughEdge)).toEqual([200, 200, 429]);
});
