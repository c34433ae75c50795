import { betterAuth } from "better-auth";
import { memoryAdapter } from "better-auth/adapters/memory";
import { createAuthEndpoint } from "better-auth/api";
import { describe, expect, test } from "vitest";
import { checkEndpoints, firsthop } from "../../middleware/better-auth/index.ts";
import { CAUGHT_ENDPOINTS, ORDINARY_ENDPOINTS } from "../../middleware/better-auth/known-endpoints.ts";
import { CREDENTIAL_ENDPOINTS, findEndpoint } from "../../middleware/credentials/endpoints.ts";
import { createLimiter } from "../../middleware/index.ts";
import { everyPlugin } from "./every-plugin.ts";

function build({ plugins = [], ...options } = {}, limiterOptions = {}) {
  const limiter = createLimiter({ env: {}, onEvent() {}, ...limiterOptions });
  return betterAuth({
    baseURL: "http://127.0.0.1",
    database: memoryAdapter({}),
    logger: { disabled: true },
    ...options,
    plugins: [...plugins, firsthop(limiter)],
  });
}

const adding = (path) => ({
  plugins: [
    { id: "new", endpoints: { added: createAuthEndpoint(path, { method: "POST" }, async () => ({})) } },
  ],
});

describe("checkEndpoints", () => {
  const auth = build({ plugins: everyPlugin() });
  const endpoints = new Map(Object.values(auth.api).map((endpoint) => [endpoint.path, endpoint]));

  test("passes with every plugin that Better Auth ships", () => {
    expect(() => checkEndpoints(auth)).not.toThrow();
  });

  test.each(["/pin/verify", "/sign-in/pin", "/two-factor/pin"])("names a new endpoint %s", (path) => {
    expect(() => checkEndpoints(build(adding(path)))).toThrow(`not classified: POST ${path}.`);
  });

  test("accepts an endpoint with a credential rule, or one declared ordinary", () => {
    const pin = { path: "/api/auth/pin/verify", account: "email", limit: 5, window: "1m" };
    expect(() => checkEndpoints(build(adding("/pin/verify"), { limits: { routes: { pin } } }))).not.toThrow();
    expect(() => checkEndpoints(build(adding("/pin/verify")), { ordinary: ["/pin/verify"] })).not.toThrow();
  });

  test("fails without the plugin", () => {
    expect(() => checkEndpoints(betterAuth({ baseURL: "http://127.0.0.1" }))).toThrow(
      "Add firsthop(limiter)",
    );
  });

  test("its lists name only real endpoints, each on the right side", () => {
    expect([...ORDINARY_ENDPOINTS, ...CAUGHT_ENDPOINTS].filter((path) => !endpoints.has(path))).toEqual([]);
    expect(
      ORDINARY_ENDPOINTS.filter((path) => findEndpoint("POST", path) ?? findEndpoint("GET", path)),
    ).toEqual([]);
    expect(CAUGHT_ENDPOINTS.filter((path) => !findEndpoint("POST", path))).toEqual([]);
  });

  test("each account field on the credential list is one that the endpoint reads", () => {
    const named = CREDENTIAL_ENDPOINTS.filter(({ path, field }) => field && endpoints.has(path));
    const reads = ({ path, field }) =>
      endpoints
        .get(path)
        .options.body.safeParse({ [field]: 1 })
        .error.issues.some((issue) => issue.path[0] === field);
    expect(named.length).toBeGreaterThan(20);
    expect(named.filter((endpoint) => !reads(endpoint))).toEqual([]);
  });
});

describe("the plugin refuses to start", () => {
  test.each([
    [{ database: undefined }, "no `database`"],
    [{ secondaryStorage: {} }, "`secondaryStorage` is set"],
    [{ session: { cookieCache: { enabled: true } } }, "`session.cookieCache` is enabled"],
    [{ basePath: "/auth" }, 'Pass authBasePath: "/auth"'],
    [{ baseURL: "http://127.0.0.1/login" }, 'Pass authBasePath: "/login"'],
  ])("with %j", async (options, message) => {
    await expect(build(options).$context).rejects.toThrow(message);
  });

  test("but not with a base path that the limiter was told of", async () => {
    await expect(build({ basePath: "/auth" }, { authBasePath: "/auth" }).$context).resolves.toBeDefined();
  });
});
