import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import express from "express";
import { serve } from "srvx/node";
import { describe, expect, onTestFinished, test } from "vitest";
import { checkLimits } from "../../middleware/env.ts";
import { nodeLimiter } from "../../middleware/node/index.ts";
import { request, setUp } from "./harness.ts";
import { listening } from "./serve.ts";

const limits = { maxBody: "100kb", routes: { uploads: { path: "/api/uploads/*", maxBody: "1 MB" } } };
const chunked = (bytes) => ReadableStream.from([Buffer.alloc(bytes - 10, "a"), Buffer.alloc(10, "a")]);

test("by default, a declared 5 GB is refused unread, and 25 MB is not", async () => {
  const { limiter, send } = await setUp();
  const declaring = (bytes) => ({ headers: { "content-length": String(bytes) } });
  expect(await (await send("/upload", declaring(5e9))).json()).toMatchObject({ error: "body_too_large" });
  expect((await limiter.guard(request("/upload", declaring(25 * 2 ** 20 + 1)))).status).toBe(413);
  expect((await send("/upload", declaring(25 * 2 ** 20))).status).toBe(200);
});

test.for([
  ["text()", (own) => own.text()],
  ["its stream", (own) => text(own.body)],
  ["a clone", (own) => own.clone().text()],
  ["a copy", (own) => new Request(own).text()],
  [
    "a clone and then a copy",
    (own) =>
      own
        .clone()
        .text()
        .then(() => new Request(own).text()),
  ],
])("a chunked body is counted when the app reads %s of the request that it kept", async ([, read]) => {
  const { limiter } = await setUp({ limits });
  const post = (bytes) => {
    const own = request("/api/things", { body: chunked(bytes) });
    return limiter.handle(own, async () => new Response(String((await read(own)).length)));
  };
  expect(await (await post(102_400)).text()).toBe("102400");
  expect((await post(102_401)).status).toBe(413);
});

test("after guard, the app's read fails", async () => {
  const own = request("/api/things", { body: chunked(200_000) });
  expect(await (await setUp({ limits })).limiter.guard(own)).toBeUndefined();
  await expect(own.text()).rejects.toMatchObject({ status: 413 });
});

describe.each(
  Object.entries({
    Express: async (limiter) => {
      const app = express().use(nodeLimiter(limiter), express.text({ limit: "1gb", type: () => true }));
      app.use((incoming, outgoing) => outgoing.send(String(incoming.body.length)));
      app.use((_error, _incoming, outgoing, _next) => outgoing.sendStatus(500));
      return (await listening(app)).origin;
    },
    srvx: async (limiter) => {
      const count = async (own) => new Response(String((await own.text().catch(() => "")).length));
      const server = serve({
        hostname: "127.0.0.1",
        port: 0,
        silent: true,
        fetch: (own) => limiter.handle(own, count),
      });
      onTestFinished(() => server.close(true));
      return (await server.ready()).url.slice(0, -1);
    },
  }),
)("under %s", (_, start) => {
  test.for([false, true])("only a route's own path takes more (declared: %s)", async (isDeclared) => {
    const origin = await start((await setUp({ limits })).limiter);
    const post = async (path, bytes) => {
      const headers = isDeclared ? { "content-length": bytes } : {};
      const sent = httpRequest(origin, { method: "POST", path, headers, agent: false }).on("error", () => {});
      Readable.fromWeb(chunked(bytes)).pipe(sent);
      const [answer] = await once(sent, "response");
      return answer.statusCode === 200 ? Number(await text(answer)) : answer.statusCode;
    };
    expect(await post("/api/things", 102_400)).toBe(102_400);
    expect(await post("/api/things", 102_401)).toBe(413);
    expect(await post("/api/uploads/a", 2 ** 20)).toBe(2 ** 20);
    expect(await post("/api/uploads/a", 2 ** 20 + 1)).toBe(413);
    expect(await post("/api/uploads/..%2Fthings", 102_401)).toBe(413);
  });
});

test("a size without a unit is refused, and so is a route that would replace the rules with none", () => {
  const routes = { open: { path: "/x", maxBody: "1gb", replace: true } };
  expect(checkLimits({ maxBody: 25, routes }).map(({ path }) => path)).toEqual([
    "routes.open.limit",
    "routes.open.window",
    "maxBody",
  ]);
});
