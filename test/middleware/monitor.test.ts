import { once } from "node:events";
import { createServer } from "node:net";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createLimiter } from "../../middleware/index.ts";
import { OPERATOR_HEADER, OPERATOR_PATH } from "../../middleware/monitor/protocol.ts";
import { probeToken } from "../../middleware/probe.ts";
import { issueToken, keyedHash } from "../../middleware/signing.ts";
import { send } from "../support/http.ts";
import { ENV, inTurn, nthIp, SIGN_IN, setUp, valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const single = { limit: 1, window: "1h" };
const roomy = { limit: 1000, window: "1h" };
const operatorToken = () => issueToken(keyedHash(ENV.RATE_LIMIT_SECRET), "operator", Date.now());

async function takePort() {
  const server = createServer().listen(0, "0.0.0.0");
  await once(server, "listening");
  return { port: server.address().port, release: () => once(server.close(), "close") };
}

async function replica({ port, ...options } = {}) {
  if (!port) {
    const taken = await takePort();
    await taken.release();
    port = taken.port;
  }
  const env = { VALKEY_URL: valkey.url, RATE_LIMIT_METRICS_PORT: String(port) };
  const limiter = await setUp({ clock: undefined, env, ...options });
  const post = (json, { token = operatorToken(), from } = {}) =>
    send(`http://127.0.0.1:${port}${OPERATOR_PATH}`, { json, from, headers: { [OPERATOR_HEADER]: token } });
  return {
    ...limiter,
    port,
    post,
    ask: async (action, kind, value) => (await post({ action, subject: { kind, value } })).json()[0],
    async metrics() {
      const { text } = await send(`http://127.0.0.1:${port}/metrics`);
      const samples = [...text.matchAll(/^firsthop_(\S+) (\S+)$/gm)];
      return Object.fromEntries(samples.map(([, name, value]) => [name, Number(value)]));
    },
  };
}

const decisions = (rule, outcome) => `limiter_decisions_total{rule="${rule}",outcome="${outcome}"}`;

describe("metrics", () => {
  test("count each request once under each rule that decided it", async () => {
    const { status, metrics } = await replica({
      limits: {
        writeIp: [
          { limit: 3, window: "1h" },
          { limit: 3, window: "2h" },
        ],
        routes: { trial: { path: "/api/things", ...single, shadow: true } },
        deny: ["192.0.2.0/24"],
      },
    });
    expect(await inTurn(5, () => status())).toEqual([200, 200, 200, 429, 429]);
    expect(await status("/", { method: "GET", ip: "192.0.2.1" })).toBe(403);
    const seen = await metrics();
    expect(seen).toMatchObject({
      [decisions("writeIp", "admitted")]: 3,
      [decisions("writeIp", "refused")]: 2,
      [decisions("routes.trial", "admitted")]: 1,
      [decisions("routes.trial", "shadow_refused")]: 2,
      [decisions("routes.trial", "refused")]: 0,
      [decisions("deny", "refused")]: 1,
      'limiter_requests_total{outcome="admitted"}': 3,
      'limiter_requests_total{outcome="refused"}': 3,
      limiter_fallback: 0,
    });
    expect(seen.limiter_store_duration_seconds_count).toBeGreaterThanOrEqual(3);
    expect(seen.limiter_store_duration_seconds_sum).toBeGreaterThan(0);
    expect(seen.valkey_memory_used_bytes).toBeGreaterThan(100_000);
  });

  test("gain no series, whoever calls", async () => {
    const { status, metrics } = await replica();
    const before = Object.keys(await metrics());
    await inTurn(30, (n) =>
      status(n % 2 ? SIGN_IN : `/api/${n}`, { ip: nthIp(n), json: { email: `${n}@a.b` } }),
    );
    expect(Object.keys(await metrics())).toEqual(before);
  });

  test("are shared by the limiters of one process, until the last one closes", async () => {
    const first = await replica();
    const second = await replica({ port: first.port });
    await Promise.all([first.status(), second.status()]);
    await first.limiter.close();
    expect(await second.metrics()).toMatchObject({ [decisions("writeIp", "admitted")]: 2 });
    await second.limiter.close();
    await expect(second.metrics()).rejects.toThrow("ECONNREFUSED");
  });

  test("a port that is taken is a warning, and one that is no port an error", async () => {
    const { port, release } = await takePort();
    onTestFinished(release);
    const { status, eventsOf } = await replica({ port });
    expect(await status()).toBe(200);
    expect(eventsOf("no-metrics")).toMatchObject([{ reason: expect.stringContaining("EADDRINUSE") }]);
    expect(() => createLimiter({ env: { RATE_LIMIT_METRICS_PORT: ":9464" } })).toThrow("BAD_METRICS_PORT");
  });
});

describe("the operator's endpoint", () => {
  test("resets nothing without an operator's token, or for a neighbour", async () => {
    const { status, post } = await replica({ limits: { writeIp: single } });
    await status();
    const question = { action: "reset", subject: { kind: "ip", value: "203.0.113.1" } };
    const refused = [
      await post(question, { token: "" }),
      await post(question, { token: probeToken(ENV.RATE_LIMIT_SECRET) }),
      await post(question, { from: "127.0.0.2" }),
      await post({ ...question, action: "constructor" }),
      await post({ action: "reset" }),
      await post({ ...question, padding: "x".repeat(9000) }),
    ];
    expect(refused.map((response) => response.status)).toEqual([403, 403, 404, 400, 400, 413]);
    expect(await status()).toBe(429);
  });

  test.each([
    ["ip", "2001:DB8::FFFF", "writeIp", { ip: "2001:db8::1" }, { ip: "2001:db8:0:1::1" }],
    ["user", "u1", "writeUser", { headers: { user: "u1" } }, { headers: { user: "u2" } }],
    ["key", "k1", "apiKey", { headers: { key: "k1" } }, { headers: { key: "k2" } }],
  ])("shows and resets one %s, and nobody else", async (kind, value, rule, client, other) => {
    const { status, ask } = await replica({
      limits: { writeIp: single, writeUser: single, plans: { pro: { limit: 1, window: "30d" } } },
      identify: ({ headers }) =>
        headers.has("key")
          ? { apiKey: headers.get("key"), plan: "pro" }
          : headers.has("user")
            ? { user: headers.get("user") }
            : null,
    });
    const both = async () => [await status("/api/x", client), await status("/api/x", other)];
    expect([await both(), await both()]).toEqual([
      [200, 200],
      [429, 429],
    ]);
    const { budgets } = await ask("usage", kind, value);
    expect(budgets).toMatchObject([{ rule, used: 1, limit: 1 }]);
    expect(budgets[0].waitMs).toBeGreaterThan(3_500_000);
    await ask("reset", kind, value);
    expect(await both()).toEqual([200, 429]);
  });

  test.each([SIGN_IN, "/login"])(
    "lifts an account's lockouts at %s on both replicas, on its known device too",
    async (path) => {
      const routes = { login: { method: "POST", path: "/login", ...roomy, account: "login", signIn: true } };
      const limits = { credentialIp: roomy, lockout: { after: 2 }, routes };
      const replicas = [await replica({ limits }), await replica({ limits })];
      const json = { email: "ann@example.com", login: "ann@example.com" };
      const cookie = (await replicas[0].send(path, { json })).headers.get("set-cookie").split(";")[0];
      const everywhere = (answer) =>
        inTurn(4, (n) => replicas[n % 2].status(path, { json, headers: n < 2 ? { cookie } : {} }, answer));
      await everywhere(401);
      expect(await everywhere(200)).toEqual([429, 429, 429, 429]);

      const { budgets } = await replicas[1].ask("usage", "email", " Ann@Example.com");
      const locks = budgets.filter(({ rule, waitMs }) => rule === "lockout" && waitMs > 0);
      expect(locks.map(({ part }) => part).sort()).toEqual(["known device", undefined]);
      expect(JSON.stringify(budgets)).not.toMatch(/ann@/i);
      for (const { ask } of replicas)
        expect(await ask("reset", "email", "ann@example.com")).toMatchObject({ complete: true });
      expect(await everywhere(200)).toEqual([200, 200, 200, 200]);
    },
  );

  test("during an outage, shows the fallback and lifts a block that only memory holds", async () => {
    const { status, ask, metrics } = await replica({ limits: { writeIp: single } });
    await valkey.stop();
    await vi.waitFor(async () => expect(await metrics()).toMatchObject({ limiter_fallback: 1 }));
    expect(await inTurn(2, () => status())).toEqual([200, 429]);
    expect(await ask("reset", "ip", "203.0.113.1")).toMatchObject({ store: "fallback", complete: false });
    expect(await status()).toBe(200);
  });
});

test("under a flood, the log has a few distinct keys and a count of the rest, and no email", async () => {
  const { limiter, status, warnings } = await setUp({
    limits: { credentialIp: roomy, credentialAccount: single },
  });
  const attempt = (name) => status(SIGN_IN, { json: { email: `${name}@example.com` } });
  await inTurn(101, () => attempt("flooded"));
  await inTurn(60, (n) => attempt(n % 30));
  await limiter.close();

  const lines = warnings().map((line) => JSON.parse(line));
  expect(lines[0]).toMatchObject({
    source: "firsthop",
    event: "refused",
    rule: "credentialAccount",
    retryAfter: 3600,
  });
  expect(new Set(lines.slice(0, 10).map(({ key }) => key)).size).toBe(10);
  expect(lines.slice(10)).toMatchObject([
    { event: "refused-unlogged", rule: "credentialAccount", count: 120 },
  ]);
  expect(warnings().join()).not.toMatch(/example\.com|flooded/);
});

describe("budgets and organizations", () => {
  const limits = {
    writeOrg: single,
    budgets: { tokens: { limit: 10, window: "1h" }, exports: { concurrent: 1 } },
  };

  test("are in usage, reset and metrics, whose labels name no subject", async () => {
    const { limiter, status, ask, metrics } = await replica({
      limits,
      identify: () => ({ user: "ann", org: "acme" }),
    });
    await status();
    await (await limiter.reserve("tokens", "acme", { cost: 10 })).settle(7);
    await limiter.take("tokens", "acme", { cost: 4 });
    await limiter.acquire("exports", "acme");
    expect(await metrics()).toMatchObject({
      'limiter_requests_total{outcome="admitted"}': 1,
      [decisions("writeOrg", "admitted")]: 1,
      [decisions("budgets.tokens", "refused")]: 1,
      'limiter_budget_amount_total{rule="budgets.tokens",change="charged"}': 10,
      'limiter_budget_amount_total{rule="budgets.tokens",change="refunded"}': 3,
    });
    expect((await ask("reset", "org", "acme")).budgets).toMatchObject([
      { rule: "writeOrg", used: 1 },
      { rule: "budgets.tokens", used: 7, waitMs: 0 },
      { rule: "budgets.exports", used: 1, windowMs: 0 },
    ]);
    expect([await status(), (await limiter.take("tokens", "acme", { cost: 10 })).ok]).toEqual([200, true]);
  });
});

test("top keeps a frequent client through a flood of others, and forgets it after two minutes", async () => {
  const limits = { budgets: { none: single }, writeIp: [single, { limit: 1, window: "2h" }] };
  let now = Date.now();
  const { limiter, status, post } = await replica({ limits, clock: () => now });
  const top = async () => (await post({ action: "top" })).json()[0].top;
  await inTurn(4, () => status());
  await inTurn(5000, (n) => limiter.take("none", n % 10 ? `one-off ${n}` : "frequent", { cost: 2 }));
  const [byAddress, frequent, ...others] = await top();
  expect(byAddress).toEqual({ rule: "writeIp", subject: "203.0.113.1", count: 3, shadow: false });
  expect(frequent.count).toBeGreaterThanOrEqual(500 - 5000 / 100);
  expect(others.length).toBeLessThan(20);
  now += 120_000;
  expect(await top()).toEqual([]);
});

describe("a ban", () => {
  const ban = { action: "ban", range: "203.0.113.0/24", forMs: 60_000, reason: "scraping" };
  const page = ({ status }, ip = "203.0.113.7") => status("/", { method: "GET", ip });
  const becomes = (target, status) => vi.waitFor(async () => expect(await page(target)).toBe(status), 10_000);

  test("reaches the other replicas and new ones, costs a page load no command, and can be lifted", async () => {
    const [told, other] = [await replica(), await replica()];
    expect((await told.post(ban)).json()).toMatchObject([{ complete: true, bans: [{ reason: "scraping" }] }]);
    await becomes(other, 403);
    const later = await replica();
    expect([await page(told), await page(later), await page(later, "203.0.114.7")]).toEqual([403, 403, 200]);
    await valkey.admin.config("RESETSTAT");
    await inTurn(200, (n) => page(other, `203.0.${113 + (n % 2)}.7`));
    expect(Number(/total_commands_processed:(\d+)/.exec(await valkey.admin.info("stats"))[1])).toBeLessThan(
      20,
    );
    await later.post({ action: "unban", range: "203.0.113.9/24" });
    await Promise.all([becomes(told, 200), becomes(other, 200)]);
  });

  test("is given and held while Valkey is down, and put back into one that has lost it", async () => {
    const told = await replica();
    await valkey.stop();
    expect((await told.post(ban)).json()).toMatchObject([{ complete: false }]);
    expect(await page(told)).toBe(403);
    await valkey.start();
    await becomes(await replica(), 403);
    await valkey.admin.flushall();
    await becomes(await replica(), 403);
  });

  test("that was lifted is not brought back by a replica that missed the news", async () => {
    const [told, other] = [await replica(), await replica()];
    await told.post(ban);
    await becomes(other, 403);
    await valkey.stop();
    await told.post({ action: "unban", range: ban.range });
    await valkey.start();
    await becomes(other, 200);
    expect(await page(told)).toBe(200);
  });

  test("is saved by a full Valkey, covers an IPv6 address's network, and ends by itself", async () => {
    let now = Date.now();
    const told = await replica({ clock: () => now });
    await valkey.fill();
    expect((await told.post({ ...ban, range: "2001:DB8::7" })).json()).toMatchObject([{ complete: true }]);
    expect([await page(told, "2001:db8::8"), await page(told, "2001:db8:0:1::7")]).toEqual([403, 200]);
    now += ban.forMs;
    expect(await page(told, "2001:db8::8")).toBe(200);
  });
});
