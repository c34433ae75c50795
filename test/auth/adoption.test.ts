/** An app that adds the plugin keeps the limits that it had, and its users keep their browsers. */
import { apiKey } from "@better-auth/api-key";
import { oauthProvider } from "@better-auth/oauth-provider";
import { jwt, magicLink, phoneNumber } from "better-auth/plugins";
import { describe, expect, test, vi } from "vitest";
import { startStores } from "./replica.ts";
import { newAddress, newEmail, PASSWORD, statuses, times, Visitor } from "./visitor.ts";

// Better Auth reads this as it loads, and limits only in production.
vi.hoisted(() => {
  process.env.NODE_ENV = "production";
});

const stores = await startStores();
const minute = (limit) => ({ limit, window: "60s" });

describe("a browser that signed in before the limiter came", async () => {
  const [before, app] = [await stores.stock(), await stores.replica()];
  const device = ({ cookies }) => cookies.get("firsthop_device")?.split(".")[1];
  const returning = async () => {
    const user = await new Visitor(before).signUp();
    return Object.assign(user.copy(app), { email: user.email });
  };

  test.for(["/api/auth/get-session", "/api/caller"])(
    "is known after %s, so strangers cannot lock it out",
    async (path) => {
      const user = await returning();
      await user.send(path);
      expect((await user.send(path)).headers.get("set-cookie") ?? "").not.toContain("firsthop_device");
      expect(await statuses(11, () => new Visitor(app).signIn(user.email, "a wrong guess"))).toEqual([
        ...times(10, 401),
        429,
      ]);
      expect((await user.signIn(user.email)).status).toBe(200);
    },
  );

  test("is one device however often it drops the cookie, and none once the password has changed", async () => {
    const user = await returning();
    const [one, other, thief] = [user.copy(), user.copy(), user.copy()];
    await Promise.all([one.user(), other.user()]);
    expect(device(one)).toMatch(/^.{16}$/);
    expect(device(other)).toBe(device(one));
    await app.limiter.forgetDevices({ email: user.email });
    expect([(await thief.user()).email, device(thief)]).toEqual([user.email, undefined]);
  });
});

test("a password reset ends the sessions", async () => {
  const app = await stores.replica();
  const thief = await new Visitor(app).signUp();
  const owner = new Visitor(app);
  await owner.post("/api/auth/request-password-reset", { email: thief.email });
  const reset = await owner.post("/api/auth/reset-password", {
    token: app.mail.at(-1).token,
    newPassword: `${PASSWORD}!`,
  });
  expect([reset.status, await thief.user()]).toEqual([200, null]);
});

describe("no endpoint admits more than it did under Better Auth's own limiter", () => {
  const sms = () => ["/phone-number/send-otp", { phoneNumber: `+1555${newAddress().replaceAll(".", "")}` }];
  const link = () => ["/sign-in/magic-link", { email: newEmail() }];
  const once = { window: 60, max: 1 };
  test.for([
    ["a custom rule", { customRules: { "/phone-number/send-otp": once } }, sms, 1],
    ["a wildcard", { customRules: { "/phone-number/*": once } }, sms, 1],
    [
      "a function",
      { customRules: { "/sign-in/**": (_, { max }) => ({ window: 60, max: max - 1 }) } },
      link,
      1,
    ],
    ["a plugin's rule", {}, link, 2],
    ["the general rule", { window: 60, max: 4 }, () => ["/ok"], 4],
  ])("with %s", async ([, rateLimit, call, expected]) => {
    const settings = () => ({
      rateLimit,
      advanced: { ipAddress: { ipAddressHeaders: ["x-real-ip"] } },
      plugins: [phoneNumber({ sendOTP() {} }), magicLink({ sendMagicLink() {}, rateLimit: { max: 2 } })],
    });
    const admitted = async (...apps) => {
      const ip = newAddress();
      const seen = await statuses(6, (index) => {
        const [visitor, [path, body]] = [new Visitor(apps[index % apps.length], { ip }), call()];
        return body ? visitor.post(`/api/auth${path}`, body) : visitor.send(`/api/auth${path}`);
      });
      return seen.filter((status) => status === 200).length;
    };
    expect(await admitted(await stores.stock(settings()))).toBe(expected);
    expect(await admitted(await stores.replica(settings()), await stores.replica(settings()))).toBe(expected);
  });

  test("unless the app has loosened firsthop's rule for it", async () => {
    const office = new Visitor(await stores.replica({ limits: { credentialIp: minute(50) } }), {
      ip: newAddress(),
    });
    expect(await statuses(6, () => office.signIn(newEmail()))).toEqual(times(6, 401));
  });
});

describe("callers.of", async () => {
  const customAPIKeyValidator = ({ ctx }) => !ctx.headers.has("x-unwelcome");
  const app = await stores.replica({ plugins: [apiKey({ customAPIKeyValidator })] });
  const keyWith = async (body) =>
    (await app.auth.api.createApiKey({ body: { userId: (await new Visitor(app).signUp()).id, ...body } }))
      .key;
  const isAccepted = async (key, headers) =>
    "apiKey" in
    (await (
      await new Visitor(app).send("/api/caller", { headers: { "x-api-key": key, ...headers } })
    ).json());

  test("accepts a key as often as its remaining says, past the plugin's ten a day", async () => {
    const key = await keyWith({ remaining: 12 });
    const accepted = await Promise.all(times(15, key).map((each) => isAccepted(each)));
    expect(accepted.filter(Boolean)).toHaveLength(12);
  });

  test("asks the key's validator", async () => {
    const key = await keyWith({});
    expect([await isAccepted(key), await isAccepted(key, { "x-unwelcome": "1" })]).toEqual([true, false]);
  });
});

describe("users behind one address have a budget each, and no handler takes them for signed in", async () => {
  const provider = oauthProvider({
    loginPage: "/sign-in",
    consentPage: "/consent",
    prefix: { opaqueAccessToken: "at_" },
  });
  const app = await stores.replica({
    plugins: [jwt(), provider],
    limits: { writeIp: minute(2), writeUser: minute(4) },
  });

  async function accessToken(user) {
    const body = {
      redirect_uris: ["https://client.example.com/back"],
      skip_consent: true,
      token_endpoint_auth_method: "none",
    };
    const { client_id } = await app.auth.api.adminCreateOAuthClient({ headers: user.headers(), body });
    const verifier = "v".repeat(43);
    const challenge = Buffer.from(await crypto.subtle.digest("SHA-256", Buffer.from(verifier))).toString(
      "base64url",
    );
    const common = { client_id, redirect_uri: body.redirect_uris[0] };
    const query = {
      ...common,
      response_type: "code",
      scope: "profile",
      state: "s",
      code_challenge: challenge,
      code_challenge_method: "S256",
    };
    const { headers } = await user.send(`/api/auth/oauth2/authorize?${new URLSearchParams(query)}`);
    const code = new URL(headers.get("location")).searchParams.get("code");
    const form = new URLSearchParams({
      ...common,
      grant_type: "authorization_code",
      code,
      code_verifier: verifier,
    });
    return (
      await (await new Visitor(app).send("/api/auth/oauth2/token", { method: "POST", body: form })).json()
    ).access_token;
  }

  test.for([
    ["a JWT", async (user) => (await (await user.send("/api/auth/token")).json()).token],
    ["an OAuth access token", accessToken],
  ])("with %s", async ([, tokenOf]) => {
    const office = new Visitor(app, { ip: newAddress() });
    const call = (token) => office.send("/api/caller", { headers: { authorization: `Bearer ${token}` } });
    const tokens = [
      await tokenOf(await new Visitor(app).signUp()),
      await tokenOf(await new Visitor(app).signUp()),
    ];
    for (const token of tokens) {
      expect(await (await call(token)).json()).toEqual({});
      expect(await statuses(3, () => call(token))).toEqual([200, 200, 429]);
    }
    expect(await statuses(3, () => call(`${tokens[0].slice(0, -8)}AAAAAAAA`))).toEqual([200, 200, 429]);
  });
});
