import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { limitUpgrades, nodeLimiter } from "../../middleware/node/index.ts";
import { inTurn, request, setUp, valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const limits = { routes: { stream: { path: "/stream", concurrent: 1 } } };
const open = () => setUp({ env: { VALKEY_URL: valkey.url }, limits });

test.each([
  ["ends", ({ source, response }) => Promise.all([source.close(), response.text()])],
  [
    "fails",
    ({ source, response }) => Promise.all([source.error(new Error("lost")), response.text().catch(() => {})]),
  ],
  ["is cancelled", ({ response }) => response.body.cancel()],
  ["is left by its client", ({ client }) => client.abort()],
])("a route's slot is held until the response %s", async (_, end) => {
  const { limiter, status } = await open();
  const stream = { client: new AbortController() };
  const body = new ReadableStream({ start: (source) => Object.assign(stream, { source }) });
  const leaving = new Request(request("/stream"), { signal: stream.client.signal });
  stream.response = await limiter.handle(
    leaving,
    () => new Response(body, { status: 201, headers: { etag: "1" } }),
  );
  expect([stream.response.status, stream.response.headers.get("etag")]).toEqual([201, "1"]);
  expect([await status("/stream"), await status("/stream", { ip: "192.0.2.1" })]).toEqual([429, 200]);
  await end(stream);
  expect(await inTurn(2, () => status("/stream"))).toEqual([200, 200]);
  expect(leaving.method).toBe("POST");
});

test("a handler that throws, a HEAD request and guard keep no slot", async () => {
  const { limiter, status } = await open();
  await expect(limiter.handle(request("/stream"), () => Promise.reject(new Error("lost")))).rejects.toThrow(
    "lost",
  );
  await limiter.handle(request("/stream", { method: "HEAD" }), () => new Response("never read"));
  expect(await limiter.guard(request("/stream"))).toBeUndefined();
  expect(await status("/stream")).toBe(200);
});

test.each([
  ["its response ends", {}, ({ outgoing }) => outgoing.end()],
  ["its client leaves", {}, ({ client }) => client.destroy()],
  [
    "its WebSocket closes",
    { connection: "upgrade", upgrade: "websocket" },
    ({ outgoing }) => outgoing.destroy(),
  ],
])("under Node, a request holds its slot until %s", async (_, headers, end) => {
  const { limiter, status } = await open();
  const limit = nodeLimiter(limiter);
  const { promise: served, resolve } = Promise.withResolvers();
  const server = createServer((incoming, outgoing) => limit(incoming, outgoing, () => resolve(outgoing)));
  limitUpgrades(
    server.on("upgrade", (_, socket) => resolve(socket)),
    limiter,
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = httpRequest(`http://127.0.0.1:${server.address().port}/stream`, {
    headers: { "x-real-ip": "203.0.113.1", ...headers },
  });
  onTestFinished(() => void [client.destroy(), server.close()]);
  client.on("error", () => {}).end();
  const outgoing = await served;
  expect(await status("/stream")).toBe(429);
  end({ outgoing, client });
  await vi.waitFor(async () => expect(await status("/stream")).toBe(200), 5000);
});
