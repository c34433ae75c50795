import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import express from "express";
import { Hono } from "hono";
import { describe, expect, onTestFinished, test } from "vitest";
import { nodeLimiter } from "../../middleware/node/index.ts";
import { inTurn, SIGN_IN, setUp } from "./harness.ts";
import { expectFullForm } from "./over-http.ts";

const single = { limit: 1, window: "60s" };
const statusFor = ({ password }) => (password === "right" ? 200 : 401);

async function serve(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** Sends the path as written, which `fetch` would tidy, and the body in chunks. */
async function raw(origin, path, { method = "POST", headers, chunks = [] } = {}) {
  const outgoing = httpRequest(origin, { path, method, headers: { "x-real-ip": "10.0.0.1", ...headers } });
  const answered = once(outgoing, "response");
  for (const chunk of chunks) {
    outgoing.write(chunk);
    await sleep(5);
  }
  outgoing.end();
  const [response] = await answered;
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

async function plainApp(options, handler = async (request, response) => response.end(await text(request))) {
  const limit = nodeLimiter((await setUp(options)).limiter);
  return serve((request, response) => limit(request, response, () => handler(request, response)));
}

describe("Express", () => {
  test.each(["before", "after"])("runs the full form, mounted %s the body parser", async (order) => {
    const stack = [nodeLimiter((await setUp()).limiter), express.json()];
    const app = express().use("/api", order === "before" ? stack : stack.reverse());
    app.post(SIGN_IN, (request, response) =>
      response.status(statusFor(request.body)).send(request.body.email),
    );
    await expectFullForm(await serve(app));
  });

  test("charges the last of a repeated form key that a parser has made a list", async () => {
    const { limiter } = await setUp({ limits: { credentialAccount: single } });
    const origin = await serve(
      express().use(express.urlencoded(), nodeLimiter(limiter), (_, response) => response.end()),
    );
    const headers = { "content-type": "application/x-www-form-urlencoded" };
    const attempt = async (n) =>
      (await raw(origin, SIGN_IN, { headers, chunks: [`email=decoy${n}&email=ann`] })).status;
    expect(await inTurn(2, attempt)).toEqual([200, 429]);
  });

  test("passes on an error if the body has been consumed and thrown away", async () => {
    const discard = (request, _, next) => text(request).then(() => next());
    const report = (error, _request, response, _next) => response.status(500).send(error.code);
    const origin = await serve(express().use(discard, nodeLimiter((await setUp()).limiter), report));
    expect((await raw(origin, SIGN_IN, { chunks: ["{}"] })).body).toBe("FIRSTHOP_BODY_ALREADY_READ");
  });
});

describe("node:http", () => {
  test.each([[[]], [[""]], [['{"email":', '"ann"', "}"]]])(
    "leaves the body %j for the app",
    async (chunks) => {
      expect((await raw(await plainApp(), SIGN_IN, { chunks })).body).toBe(chunks.join(""));
    },
  );

  test("refuses a chunked body past the cap", async () => {
    const chunks = [" ".repeat(40_000), " ".repeat(40_000)];
    expect((await raw(await plainApp(), SIGN_IN, { chunks })).status).toBe(413);
  });

  test.each([
    ["an object", { "Set-Cookie": ["a=1", "b=2"] }],
    ["a flat list", ["Set-Cookie", "a=1", "Set-Cookie", "b=2"]],
  ])("adds its cookie to headers given to writeHead as %s", async (_, given) => {
    const origin = await plainApp({ headers: true }, (_request, response) =>
      response.writeHead(200, "Fine", given).end(),
    );
    const { headers } = await raw(origin, SIGN_IN, { chunks: ['{"email":"ann"}'] });
    expect(headers["set-cookie"]).toEqual(["a=1", "b=2", expect.stringMatching(/^firsthop_device=/)]);
    expect(headers.ratelimit).toContain("credentialIp");
  });

  test.each([
    ["GET", "//api/things"],
    ["GET", "/api/things/../../page"],
    ["GET", "/page/%2e%2e/api/things"],
    ["GET", "http://127.0.0.1/api/things"],
    ["TRACE", "/page"],
    ["OPTIONS", "*"],
  ])("limits %s %s", async (method, path) => {
    const origin = await plainApp({ limits: { writeIp: single } });
    expect(await inTurn(2, async () => (await raw(origin, path, { method })).status)).toEqual([200, 429]);
  });

  test.each(["host", "x-forwarded-proto"])("refuses a path hidden in %s", async (name) => {
    const headers = { [name]: `app.test${SIGN_IN}?` };
    expect((await raw(await plainApp(), "/api/auth/ok", { headers })).status).toBe(400);
  });

  test("counts by the socket's address when asked to", async () => {
    const origin = await plainApp({
      env: { CLIENT_IP_HEADER: "" },
      socketAddress: true,
      limits: { deny: ["127.0.0.1"] },
    });
    expect((await raw(origin, "/", { method: "GET" })).status).toBe(403);
  });
});

test("the Hono recipe runs the full form", async () => {
  const { limiter } = await setUp();
  const app = new Hono();

  app.post(SIGN_IN, async (c) => {
    const body = await c.req.json();
    return c.text(body.email, statusFor(body));
  });
  const server = { fetch: (request, env) => limiter.handle(request, () => app.fetch(request, env)) };
  await expectFullForm("http://app.test", (url, init) => server.fetch(new Request(url, init)));
});
