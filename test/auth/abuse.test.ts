/** What the limiter must read from Better Auth, so as to neither blame an account nor miss a guess. */
import { once } from "node:events";
import { createServer } from "node:http";
import { apiKey } from "@better-auth/api-key";
import { toNodeHandler } from "better-auth/node";
import { bearer, captcha, username } from "better-auth/plugins";
import { afterAll, describe, expect, test } from "vitest";
import { nodeLimiter } from "../../middleware/node/index.ts";
import { sql } from "../support/postgres.ts";
import { startStores } from "./replica.ts";
import { newEmail, PASSWORD, statuses, times, Visitor } from "./visitor.ts";

const stores = await startStores();
const SIGN_IN = "/api/auth/sign-in/email";

async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  afterAll(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

const siteVerifyURLOverride = await listen(async (request, response) => {
  const success = (await request.toArray()).join().includes("solved");
  response.setHeader("content-type", "application/json").end(JSON.stringify({ success }));
});
const guarded = await stores.replica({
  limits: { lockout: { after: 3 } },
  plugins: [captcha({ provider: "cloudflare-turnstile", secretKey: "key", siteVerifyURLOverride })],
});
const limit = nodeLimiter(guarded.limiter);
const nodeOrigin = await listen((request, response) =>
  limit(request, response, () => toNodeHandler(guarded.auth)(request, response)),
);
const behindNode = {
  origin: nodeOrigin,
  fetch: (request) => fetch(request, { headers: withOwnOrigin(request) }),
};
const withOwnOrigin = ({ headers }) => ({ ...Object.fromEntries(headers), origin: guarded.origin });

const plugins = [
  apiKey({
    enableSessionForAPIKeys: true,
    customAPIKeyGetter: ({ headers }) =>
      headers?.get("authorization")?.match(/^Bearer (\w{64})$/)?.[1] ?? null,
  }),
  bearer(),
  username({ usernameNormalization: (name) => name.toLowerCase().replaceAll(".", "") }),
];
const limits = { apiKey: { limit: 4, window: "60s" }, writeIp: { limit: 1, window: "60s" } };
const [app, other] = [await stores.replica({ plugins, limits }), await stores.replica({ plugins, limits })];

describe.each([
  ["handle", guarded],
  ["the Node adapter", behindNode],
])("behind %s", (_, target) => {
  const solved = { "x-captcha-response": "solved" };
  const post = (...args) => new Visitor(target).post(...args);

  test.each([
    ["no captcha", SIGN_IN, { password: "wrong" }, {}, 400],
    ["a wrong captcha", SIGN_IN, { password: "wrong" }, { "x-captcha-response": "no" }, 403],
    ["no password", SIGN_IN, {}, solved, 400],
    [
      "another content type",
      SIGN_IN,
      { password: "wrong" },
      { ...solved, "content-type": "text/plain" },
      415,
    ],
    ["a plugin's path that is not installed", "/api/auth/sign-in/email-otp", { otp: "1" }, solved, 404],
  ])(
    "posts with %s spend nothing of the account's, and wrong passwords still lock it",
    async (_, path, body, headers, status) => {
      const email = newEmail();
      await guarded.auth.api.signUpEmail({
        body: { name: "A", email, password: PASSWORD },
        headers: new Visitor(target).headers(),
      });
      expect(await statuses(15, () => post(path, { email, ...body }, headers))).toEqual(times(15, status));
      expect((await post(SIGN_IN, { email, password: PASSWORD }, solved)).status).toBe(200);
      expect(await statuses(4, () => post(SIGN_IN, { email, password: "wrong" }, solved))).toEqual([
        401, 401, 401, 429,
      ]);
    },
  );
});

test("every spelling that the username plugin reads as one name has one budget", async () => {
  const dotted = (n) => `annabel${".".repeat(n)}lee`;
  const guess = (n) =>
    new Visitor(app).post("/api/auth/sign-in/username", { username: dotted(n), password: "wrong" });
  expect(await statuses(12, guess)).toEqual([...times(10, 401), 429, 429]);
});

describe("an API key sent as a bearer token", () => {
  async function newKey() {
    const owner = await new Visitor(app).signUp();
    const { key, id } = await app.auth.api.createApiKey({
      body: { userId: owner.id, remaining: 50, rateLimitEnabled: false },
    });
    const remaining = async () =>
      (await sql(stores.postgres.url, "select remaining from apikey where id = $1", [id]))[0].remaining;
    return { id, remaining, headers: { authorization: `Bearer ${key}` } };
  }

  test("is counted as a key, and only the calls that are served spend one of its uses", async () => {
    const { id, remaining, headers } = await newKey();
    const call = () => new Visitor(app).send("/api/caller", { headers });
    expect(await (await call()).json()).toMatchObject({ apiKey: { id } });
    expect([await statuses(4, call), await remaining()]).toEqual([[200, 200, 200, 429], 46]);
  });

  test("guesses at its owner's password on the owner's budget, one use each", async () => {
    const { remaining, headers } = await newKey();
    const body = { password: "wrong" };
    const seen = await statuses(12, () => new Visitor(app).post("/api/auth/verify-password", body, headers));
    expect([seen.slice(9), await remaining()]).toEqual([
      [expect.toSatisfy((status) => status < 429), 429, 429],
      40,
    ]);
  });
});

describe("a new password revokes the account's device cookies, on every replica", () => {
  const newPassword = "a new password";
  const changes = {
    "changed by the owner": (owner) =>
      owner.post("/api/auth/change-password", { currentPassword: PASSWORD, newPassword }),
    async "reset by the owner"(owner) {
      await owner.post("/api/auth/request-password-reset", { email: owner.email });
      return owner.post("/api/auth/reset-password", { token: app.mail.at(-1).token, newPassword });
    },
  };

  test.each(Object.entries(changes))("when it is %s, whose own browser stays known", async (_, change) => {
    const owner = await new Visitor(app).signUp();
    const thief = new Visitor(other);
    await thief.signIn(owner.email);
    await statuses(10, () => new Visitor(app).signIn(owner.email, "wrong"));
    expect((await thief.signIn(owner.email, "wrong")).status).toBe(401);

    expect((await change(owner)).status).toBe(200);
    expect((await thief.signIn(owner.email, "wrong")).status).toBe(429);
    expect((await owner.copy(other).signIn(owner.email, newPassword)).status).toBe(200);
  });
});
