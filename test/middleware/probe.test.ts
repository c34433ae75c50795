import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { nodeLimiter } from "../../middleware/node/index.ts";
import { PROBE_HEADER, probeToken } from "../../middleware/probe.ts";
import { issueToken, keyedHash } from "../../middleware/signing.ts";
import { limitRequests } from "../../middleware/start/index.ts";
import { ENV, inTurn, request, SIGN_IN, setUp } from "./harness.ts";

const NOW = 1_800_000_000_000;
const single = { limit: 1, window: "60s" };
const probing = (token = probeToken(ENV.RATE_LIMIT_SECRET, NOW)) => ({ headers: { [PROBE_HEADER]: token } });

const forms = {
  handle: (limiter, app) => (sent) => limiter.handle(sent, app),
  guard: (limiter, app) => async (sent) => (await limiter.guard(sent)) ?? app(),
  start: (limiter, app) => (sent) =>
    limitRequests(limiter)({ request: sent, handlerType: "router", next: () => ({ response: app() }) }).catch(
      (thrown) => thrown,
    ),
  async node(limiter, app) {
    const limit = nodeLimiter(limiter);
    const server = createServer((incoming, outgoing) =>
      limit(incoming, outgoing, () => outgoing.writeHead(app().status).end()),
    );
    onTestFinished(() => server.close());
    await once(server.listen(0, "127.0.0.1"), "listening");
    return ({ url, method, headers }) =>
      fetch(`http://127.0.0.1:${server.address().port}${new URL(url).pathname}`, { method, headers });
  },
};

test.each(Object.keys(forms))("through %s, a probe sees its address, then the standard 429", async (form) => {
  const app = vi.fn(() => new Response(null, { status: 204 }));
  const send = await forms[form]((await setUp()).limiter, app);
  const init = { ...probing(), method: "GET", ip: "2001:DB8::0:7" };
  const responses = await inTurn(4, () => send(request("/api/anything", init)));

  expect(responses.map(({ status }) => status)).toEqual([200, 200, 200, 429]);
  expect(await responses[0].json()).toEqual({ firsthopProbe: 1, address: "2001:db8::7" });
  expect(responses[0].headers.get("cache-control")).toBe("no-store");
  expect(responses[3].headers.get("retry-after")).toBe("60");
  expect(await responses[3].json()).toMatchObject({ error: "too_many_requests", retryAfter: 60 });
  expect(app).not.toHaveBeenCalled();
});

test("probes spend no address's or account's budget, and each token has its own", async () => {
  const { status } = await setUp({ limits: { credentialIp: single, credentialAccount: single } });
  const json = { email: "ann@example.com" };
  const init = { ...probing(), json };
  expect(await inTurn(4, () => status(SIGN_IN, init))).toEqual([200, 200, 200, 429]);
  expect(await inTurn(2, () => status(SIGN_IN, { json }, 401))).toEqual([401, 429]);
  expect(await status(SIGN_IN, { ...probing(), json })).toBe(200);
});

test("a probe that did not come through the edge is told that no address is believed", async () => {
  const { send } = await setUp({ env: { EDGE_SECRET: "proof" } });
  const answer = await (await send("/api/x", probing())).json();
  expect(answer).toMatchObject({ address: null, reason: expect.stringContaining("through the edge") });
});

test.each([
  ["another secret's token", probeToken("some-other-secret-entirely", NOW)],
  ["a stale token", probeToken(ENV.RATE_LIMIT_SECRET, NOW - 301_000)],
  ["a token from the future", probeToken(ENV.RATE_LIMIT_SECRET, NOW + 301_000)],
  [
    "a token with another id",
    probeToken(ENV.RATE_LIMIT_SECRET, NOW).replace(/\.[\w-]{16}\./, `.${"a".repeat(16)}.`),
  ],
  ["an operator's token", issueToken(keyedHash(ENV.RATE_LIMIT_SECRET), "operator", NOW)],
  ["the secret itself", ENV.RATE_LIMIT_SECRET],
])("a request with %s is an ordinary request", async (_name, token) => {
  const { status } = await setUp({ limits: { writeIp: single } });
  expect(await inTurn(2, () => status("/api/x", probing(token), 204))).toEqual([204, 429]);
});
