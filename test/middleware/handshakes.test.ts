/** WebSocket handshakes are limited with no line of the app's. */
import express from "express";
import { expect, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { nodeLimiter } from "../../middleware/node/index.ts";
import { freePort } from "../support/valkey.ts";
import { inTurn, request, setUp } from "./harness.ts";
import { listening } from "./serve.ts";

const limits = { writeIp: { limit: 2, window: "1m" }, deny: ["198.51.100.7"] };

const shake = (origin, ip = "203.0.113.1") =>
  new Promise((resolve) => {
    const socket = new WebSocket(`${origin}/live`, { headers: { "x-real-ip": ip } });
    socket.on("open", () => resolve(101, socket.terminate()));
    socket.on("unexpected-response", (_, answer) => resolve(answer.resume().statusCode));
  });

async function expectLimited(origin) {
  expect(await inTurn(3, () => shake(origin))).toEqual([101, 101, 429]);
  expect(await shake(origin, "198.51.100.7")).toBe(403);
}

test("under Express, from the server's very first request", async () => {
  const { server, origin } = await listening(express().use(nodeLimiter((await setUp({ limits })).limiter)));
  new WebSocketServer({ server });
  await expectLimited(origin);
});

test("on PORT under a Fetch framework, and once only if that passes them to the limiter too", async () => {
  const port = await freePort();
  const { limiter } = await setUp({ limits, env: { PORT: String(port) } });
  const { server, origin } = await listening(() => {}, port);
  const sockets = new WebSocketServer({ noServer: true });
  server.on("upgrade", async (incoming, socket, head) => {
    const own = request(incoming.url, { method: "GET", ip: null, headers: incoming.headers });
    const { ok } = await limiter.handle(own, () => new Response());
    if (ok) sockets.handleUpgrade(incoming, socket, head, () => {});
    else socket.end("HTTP/1.1 500 Charged twice\r\n\r\n");
  });
  await expectLimited(origin);
});

test("where the Fetch handler itself upgrades, as on Bun", async () => {
  const { status } = await setUp({ limits });
  expect(
    await inTurn(3, () => status("/live", { method: "GET", headers: { upgrade: "WebSocket" } })),
  ).toEqual([200, 200, 429]);
  expect(await status("/live", { method: "GET", headers: { upgrade: "h2c" } })).toBe(200);
});

test("behind the edge, Node's five minutes for a whole request are lifted, and the app's own setting is not", async () => {
  const limit = nodeLimiter((await setUp({ env: { EDGE_SECRET: "proof" } })).limiter);
  const timeouts = await inTurn(2, async (n) => {
    const { server, origin } = await listening((incoming, outgoing) =>
      limit(incoming, outgoing, () => outgoing.end()),
    );
    if (n) server.requestTimeout = 90_000;
    await fetch(origin);
    return server.requestTimeout;
  });
  expect(timeouts).toEqual([0, 90_000]);
});
