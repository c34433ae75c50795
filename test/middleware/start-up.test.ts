import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test, vi } from "vitest";
import {
  checkLimits,
  DEFAULT_LIMITS,
  decodeRateLimits,
  encodeRateLimits,
  parseDuration,
  readEnv,
} from "../../middleware/env.ts";
import { createLimiter } from "../../middleware/index.ts";
import { ENV, inTurn, request, setUp } from "./harness.ts";

const once = { limit: 1, window: "60s" };
const dir = mkdtempSync(join(tmpdir(), "firsthop-env-"));
afterAll(() => rmSync(dir, { recursive: true }));
function file(name, content) {
  writeFileSync(join(dir, name), content);
  return join(dir, name);
}

describe("start-up errors", () => {
  const production = { ...ENV, NODE_ENV: "production" };
  const manual = readFileSync(new URL("../../docs/limiter.md", import.meta.url), "utf8");

  test.each([
    ["NO_VALKEY", "allowMemoryStore", { env: production }],
    ["NO_VALKEY", "VALKEY_URL", { env: { ...ENV, NODE_ENV: " Production\r" } }],
    [
      "NO_CLIENT_IP",
      "socketAddress",
      { env: { ...production, CLIENT_IP_HEADER: "" }, allowMemoryStore: true },
    ],
    ["NO_SECRET", "openssl", { env: { ...production, RATE_LIMIT_SECRET: "short" }, allowMemoryStore: true }],
    ["BAD_CLIENT_IP_HEADER", '"a, b"', { env: { CLIENT_IP_HEADER: "a, b" } }],
    ["BAD_VALKEY_URL", "redis://", { env: { ...ENV, VALKEY_URL: "http://app:hunter2@127.0.0.1" } }],
    ["BAD_VALKEY_URL", "percent-encoded", { env: { ...ENV, VALKEY_URL: "redis://app:hunter2%@127.0.0.1" } }],
    ["BAD_VALKEY_URL", "no primary", { env: { ...ENV, VALKEY_URL: "redis+sentinel://app:hunter2@a,b" } }],
    ["BAD_VALKEY_URL", "several hosts", { env: { ...ENV, VALKEY_URL: "redis://app:hunter2@a,b" } }],
    ["BAD_VALKEY_URL", "number", { env: { ...ENV, VALKEY_URL: "redis://app:hunter2@a/main" } }],
    ["BAD_RATE_LIMITS", "not a JSON object", { env: { RATE_LIMITS: "{oops" } }],
    ["BAD_RATE_LIMITS", "version 2", { env: { RATE_LIMITS: '{"version":2}' } }],
    [
      "BAD_RATE_LIMITS",
      "RATE_LIMITS.writeIp.window",
      { env: { RATE_LIMITS: '{"version":1,"writeIp":{"limit":1}}' } },
    ],
    [
      "BAD_LIMITS",
      'limits.writeIp.window: "soon"',
      { env: {}, limits: { writeIp: { limit: 1, window: "soon" } } },
    ],
    ["BAD_OPTION", 'Write "limits"', { env: {}, limit: {} }],
    ["BAD_OPTION", "options.timeout: 100", { env: {}, timeout: 100 }],
    ["BAD_OPTION", "connectValkey", { env: {}, client: "redis://app:hunter2@127.0.0.1" }],
    ["ENV_CONFLICT", "both set", { env: { VALKEY_URL: "a", VALKEY_URL_FILE: "b" } }],
    ["ENV_FILE", "ENOENT", { env: { VALKEY_URL_FILE: join(dir, "absent") } }],
    ["ENV_FILE", "empty", { env: { EDGE_SECRET_FILE: file("empty", "\n"), ...ENV } }],
  ])("%s mentions %s", (code, text, options) => {
    const message = expect.stringContaining(text);
    expect(() => createLimiter(options)).toThrow(
      expect.objectContaining({ code: `FIRSTHOP_${code}`, message }),
    );
    expect(() => createLimiter(options)).not.toThrow("hunter2");
    expect(manual).toContain(`FIRSTHOP_${code}`);
  });

  test("production runs with no Valkey and no proxy when asked to", async () => {
    const env = { NODE_ENV: "production", CLIENT_IP_HEADER: "" };
    const { limiter } = await setUp({
      env,
      allowMemoryStore: true,
      socketAddress: true,
      limits: { writeIp: once },
    });
    const from = async (ip) => (await limiter.guard(Object.assign(request(), { ip })))?.status;
    expect([await from("10.0.0.1"), await from("10.0.0.2"), await from("10.0.0.1")]).toEqual([
      undefined,
      undefined,
      429,
    ]);
  });
});

test("checkLimits lists every problem with its path", () => {
  const problems = checkLimits({
    writeIP: once,
    writeUser: { limit: "3", window: 60 },
    apiKey: [once, { limit: 2, window: "1m" }],
    mailIp: [],
    plans: { "a:b": once },
    routes: { login: { path: "login", method: "SEND", signIn: true, ...once } },
    allow: ["10.0.0.0/33", "::1"],
    deny: "10.0.0.1",
    lockout: { first: "2h" },
    state: { valkeyMegabytes: 0 },
  });
  expect(problems.map(({ path }) => path).sort()).toEqual([
    "allow[0]",
    "apiKey",
    "deny",
    "lockout",
    "mailIp",
    "plans.a:b",
    "routes.login.method",
    "routes.login.path",
    "routes.login.signIn",
    "routes.login.signIn",
    "state.valkeyMegabytes",
    "writeIP",
    "writeUser.limit",
    "writeUser.window",
  ]);
  expect(problems[0].fix).toBe('Write "writeIp".');
  expect(checkLimits(null)).toHaveLength(1);
  expect(checkLimits(DEFAULT_LIMITS)).toEqual([]);
});

test.each([
  ["250ms", 250],
  [" 1.5 H ", 5_400_000],
  ["30d", 2_592_000_000],
  ["0s", undefined],
  ["-1s", undefined],
  ["60", undefined],
  ["1e3s", undefined],
])("the duration %j is %s ms", (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

test("values read alike with quotes, CRLF or a BOM, from a variable or a file", () => {
  expect(readEnv({ EDGE_SECRET: ' "abc"\r' }, "EDGE_SECRET")).toBe("abc");
  expect(readEnv({ EDGE_SECRET: "", EDGE_SECRET_FILE: file("secret", "\uFEFFabc\r\n") }, "EDGE_SECRET")).toBe(
    "abc",
  );
});

describe("RATE_LIMITS", () => {
  test("has only what the description says, so the code's limits and allowances hold beside it", async () => {
    const RATE_LIMITS = encodeRateLimits({ writeUser: once, lockout: { after: 3 } });
    expect(decodeRateLimits(RATE_LIMITS)).toEqual({ writeUser: once, lockout: { after: 3 } });
    const limits = { writeIp: once, allow: ["10.0.0.1"], lockout: { first: "5m" } };
    const { status, eventsOf } = await setUp({ env: { RATE_LIMITS }, limits });
    expect(await inTurn(2, () => status())).toEqual([200, 429]);
    expect(await inTurn(2, () => status("/x", { ip: "10.0.0.1" }))).toEqual([200, 200]);
    expect(eventsOf("settings-overridden")).toEqual([]);
  });

  test("wins over rules and allowances in code, says so, and keeps the code's routes and denials", async () => {
    const limits = {
      writeIp: { limit: 50, window: "60s" },
      allow: ["203.0.113.1"],
      deny: ["10.6.6.6"],
      routes: { search: { path: "/search", ...once } },
    };
    const { status, events } = await setUp({
      env: { RATE_LIMITS: encodeRateLimits({ writeIp: once, allow: [] }) },
      limits,
    });
    expect(events).toEqual([{ type: "settings-overridden", names: ["writeIp", "allow"] }]);
    expect(await inTurn(2, () => status())).toEqual([200, 429]);
    expect(await inTurn(2, () => status("/search", { method: "GET" }))).toEqual([200, 429]);
    expect(await status("/x", { ip: "10.6.6.6" })).toBe(403);
  });
});

test("without Valkey, counts survive a hot reload and end with close()", async () => {
  const options = { env: { CLIENT_IP_HEADER: "X-Real-Ip" }, limits: { writeIp: once } };
  await createLimiter(options).guard(request());
  vi.resetModules();
  const reloaded = await import("../../middleware/index.ts");
  expect(reloaded.createLimiter).not.toBe(createLimiter);
  const limiter = reloaded.createLimiter(options);
  expect((await limiter.guard(request())).status).toBe(429);
  await limiter.close();
  expect(await reloaded.createLimiter(options).guard(request())).toBeUndefined();
});
