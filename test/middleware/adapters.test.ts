import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import express from "express";
import { Hono } from "hono";
import { cors } from "hono/cors";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { limitUpgrades, nodeLimiter } from "../../middleware/node/index.ts";
import { inTurn, request, SIGN_IN, setUp } from "./harness.ts";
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

  test("mounted on the app and on a router, charges once", async () => {
    const limit = nodeLimiter((await setUp({ limits: { writeIp: { limit: 2, window: "60s" } } })).limiter);
    const origin = await serve(
      express()
        .use(limit)
        .use("/api", limit, (_, response) => response.end()),
    );
    expect(await inTurn(3, async () => (await raw(origin, "/api/things")).status)).toEqual([200, 200, 429]);
  });

  test("limits the API of an app that is mounted under a prefix", async () => {
    const { limiter } = await setUp({ limits: { writeIp: { limit: 2, window: "1m" } } });
    const origin = await serve(express().use("/shop", nodeLimiter(limiter), (_, response) => response.end()));
    const thrice = (path) => inTurn(3, async () => (await fetch(origin + path)).status);
    expect(await thrice("/shop/api/things")).toEqual([200, 200, 429]);
    expect(await thrice("/shop/about")).toEqual([200, 200, 200]);
  });

  describe("on an own sign-in route", () => {
    async function loginApp() {
      const routes = { login: { path: "/login", limit: 50, window: "1m", account: "email", signIn: true } };
      const { limiter } = await setUp({ limits: { routes, lockout: { after: 1 } } });
      const app = express().use(express.json(), nodeLimiter(limiter), async (request, response) => {
        await limiter.reportSignIn(request, request.body.password === "right" ? "success" : "failure");
        response.redirect("/");
      });
      const origin = await serve(app);
      return (body) =>
        raw(origin, "/login", { headers: { "content-type": "application/json" }, chunks: [body] });
    }

    test("takes the handler's report", async () => {
      const post = await loginApp();
      const answers = await inTurn(3, (n) =>
        post(JSON.stringify({ email: "ann", password: n === 0 && "right" })),
      );
      expect(answers.map(({ status, headers }) => [status, "set-cookie" in headers])).toEqual([
        [302, true],
        [302, false],
        [429, false],
      ]);
    });

    test("refuses a parsed account that is 10,000 deep", async () => {
      const post = await loginApp();
      expect((await post(`{"email":${"[".repeat(10_000)}${"]".repeat(10_000)}}`)).status).toBe(400);
    });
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

  test("a mount that only screened a page load does not excuse the next, after a rewrite", async () => {
    const limit = nodeLimiter((await setUp({ limits: { writeIp: single, deny: ["10.9.0.0/16"] } })).limiter);
    const origin = await serve((request, response) =>
      limit(request, response, () => {
        request.url = "/api/things";
        limit(request, response, () => response.end());
      }),
    );
    expect(await inTurn(2, async () => (await raw(origin, "/things", { method: "GET" })).status)).toEqual([
      200, 429,
    ]);
  });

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

describe("limitUpgrades", () => {
  async function chat(options) {
    const { limiter } = await setUp(options);
    const server = createServer().listen(0, "127.0.0.1");
    limitUpgrades(server, limiter);
    limitUpgrades(server, limiter);
    const sockets = new WebSocketServer({ server }).on("connection", (socket) => socket.close(1000, "hello"));
    onTestFinished(() => {
      sockets.close();
      server.close();
    });
    await once(server, "listening");
    return (path, ip = "10.0.0.1") =>
      new Promise((resolve) => {
        new WebSocket(`ws://127.0.0.1:${server.address().port}${path}`, { headers: { "x-real-ip": ip } })
          .on("close", (_, reason) => resolve(String(reason)))
          .on("unexpected-response", async (_, response) =>
            resolve([response.statusCode, JSON.parse(await text(response)).error]),
          );
      });
  }

  test("counts a handshake once, on any path, and refuses denied addresses", async () => {
    const open = await chat({ limits: { writeIp: { limit: 2, window: "60s" }, deny: ["10.9.0.0/16"] } });
    expect(await inTurn(3, () => open("/chat"))).toEqual(["hello", "hello", [429, "too_many_requests"]]);
    expect(await open("/chat", "10.9.1.1")).toEqual([403, "address_denied"]);
  });

  test("applies a route's rule", async () => {
    const open = await chat({ limits: { routes: { chat: { method: "GET", path: "/chat", ...single } } } });
    expect([await open("/chat"), (await open("/chat"))[0], await open("/feed")]).toEqual([
      "hello",
      429,
      "hello",
    ]);
  });

  test("outlives a client that resets its connection while it is looked up", async () => {
    const { limiter } = await setUp({ identify: () => sleep(100) });
    const server = createServer().listen(0, "127.0.0.1");
    const upgraded = vi.fn();
    limitUpgrades(server.on("upgrade", upgraded), limiter);
    onTestFinished(() => server.close());
    await once(server, "listening");
    const client = connect(server.address().port, "127.0.0.1");
    client.write("GET / HTTP/1.1\r\nHost: app.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    await sleep(30);
    client.resetAndDestroy();
    await sleep(200);
    expect(upgraded).not.toHaveBeenCalled();
  });
});

describe("the Hono recipe", () => {
  const origin = "https://pages.test";

  async function honoApp(options) {
    const { limiter } = await setUp(options);
    const app = new Hono();
    app.use(cors({ origin, exposeHeaders: ["Retry-After"] }));
    app.use(async (c, next) => {
      c.res = await limiter.handle(c.req.raw, () => next().then(() => c.res));
    });
    return app;
  }

  test("runs the full form", async () => {
    const app = (await honoApp()).post(SIGN_IN, async (c) => {
      const body = await c.req.json();
      return c.text(body.email, statusFor(body));
    });
    await expectFullForm("http://app.test", (url, init) => app.fetch(new Request(url, init)));
  });

  test("lets a page on another origin read the 429", async () => {
    const app = (await honoApp({ limits: { writeIp: single } })).post("/things", (c) => c.text("made"));
    const [, { status, headers }] = await inTurn(2, () =>
      app.fetch(request("/things", { headers: { origin } })),
    );
    expect([
      status,
      ...["allow-origin", "expose-headers"].map((name) => headers.get(`access-control-${name}`)),
    ]).toEqual([429, origin, "Retry-After"]);
  });
});
