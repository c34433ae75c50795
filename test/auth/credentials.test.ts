import { describe, expect, test } from "vitest";
import { everyPlugin } from "./every-plugin.ts";
import { startStores } from "./replica.ts";
import { newAddress, newEmail, PASSWORD, statuses, times, Visitor } from "./visitor.ts";

const stores = await startStores();
const sent = [];
const app = await stores.replica({ plugins: everyPlugin(async (message) => void sent.push(message)) });

const stranger = () => new Visitor(app);
const guess = (email) => stranger().signIn(email, "a wrong guess");
const useUpAccount = async (email) => expect(await statuses(11, () => guess(email))).toContain(429);

test("stuffing from 50 addresses stops at the account's limit, while the owner's browser signs in", async () => {
  const { email } = await stranger().signUp();
  const owner = stranger();
  await owner.signIn(email);
  await owner.signOut();

  // The sign-up and that first sign-in were two of the account's ten.
  expect(await statuses(50, () => guess(email))).toEqual([...times(8, 401), ...times(42, 429)]);
  expect((await stranger().signIn(email)).status).toBe(429);
  expect((await owner.signIn(email)).status).toBe(200);
});

describe("a browser becomes known", () => {
  test("by signing up", async () => {
    const owner = await stranger().signUp();
    await useUpAccount(owner.email);
    expect((await owner.signIn(owner.email)).status).toBe(200);
  });

  test.each(["body", "query"])("by resetting the password, with the token in the %s", async (place) => {
    const { email } = await stranger().signUp();
    await useUpAccount(email);
    const owner = stranger();
    await owner.post("/api/auth/request-password-reset", { email });
    expect((await owner.signIn(email)).status).toBe(429);
    const { token } = app.mail.at(-1);
    const [query, body] = place === "body" ? ["", { token }] : [`?token=${token}`, {}];
    await owner.post(`/api/auth/reset-password${query}`, { ...body, newPassword: "a new password" });
    expect((await owner.signIn(email, "a new password")).status).toBe(200);
  });

  test("by following a magic link", async () => {
    const { email, id } = await stranger().signUp();
    await (await app.auth.$context).internalAdapter.updateUser(id, { emailVerified: true });
    await useUpAccount(email);
    const owner = stranger();
    await owner.post("/api/auth/sign-in/magic-link", { email });
    await owner.send(sent.at(-1).url.slice(app.origin.length));
    expect((await owner.signIn(email)).status).toBe(200);
  });

  test("for its own account only", async () => {
    const [victim, attacker] = [await stranger().signUp(), await stranger().signUp()];
    await attacker.post("/api/auth/sign-up/email", { name: "A", email: victim.email, password: PASSWORD });
    await useUpAccount(victim.email);
    expect((await attacker.signIn(victim.email)).status).toBe(429);
  });
});

describe("the account charged is the one that Better Auth signs in", () => {
  const raw = (type, body) =>
    stranger().send("/api/auth/sign-in/email", { method: "POST", body, headers: { "content-type": type } });
  const spellings = {
    "in capitals": (email) => stranger().signIn(email.toUpperCase()),
    "beside a field that the endpoint ignores": (email) =>
      stranger().post("/api/auth/sign-in/email", {
        username: newEmail(),
        newEmail: newEmail(),
        email,
        password: PASSWORD,
      }),
    "as the last of two JSON keys": (email) =>
      raw("application/json", `{"email":"${newEmail()}","email":"${email}","password":"${PASSWORD}"}`),
    "as the last of two form fields": (email) =>
      raw("application/x-www-form-urlencoded", `email=${newEmail()}&email=${email}&password=${PASSWORD}`),
  };

  test.each(Object.keys(spellings))("%s", async (name) => {
    const { email } = await stranger().signUp();
    expect(await (await spellings[name](email)).json()).toMatchObject({ user: { email } });
    await useUpAccount(email);
    expect((await spellings[name](email)).status).toBe(429);
  });

  test("and a +tag is another account", async () => {
    const { email } = await stranger().signUp();
    await useUpAccount(email);
    const tagged = await stranger().signUp(email.replace("@", "+tag@"));
    expect((await stranger().signIn(tagged.email)).status).toBe(200);
  });

  test("and padding that Better Auth would accept gets 413", async () => {
    const { email } = await stranger().signUp();
    const padded = { email, password: PASSWORD, padding: "x".repeat(5_000_000) };
    const unguarded = new Visitor({ origin: app.origin, fetch: app.auth.handler });
    expect((await unguarded.post("/api/auth/sign-in/email", padded)).status).toBe(200);
    expect((await stranger().post("/api/auth/sign-in/email", padded)).status).toBe(413);
  });
});

describe("where a cookie names the account", () => {
  const change = { currentPassword: "a wrong guess", newPassword: "a new password" };

  test("every session of a user, by cookie or bearer token, shares one budget", async () => {
    const first = await stranger().signUp();
    const bearer = (await stranger().signIn(first.email)).headers.get("set-auth-token");
    const seen = await statuses(12, (index) =>
      index % 2
        ? first.post("/api/auth/change-password", change)
        : stranger().post("/api/auth/change-password", change, { authorization: `Bearer ${bearer}` }),
    );
    expect(seen).toEqual([...times(10, 400), 429, 429]);
  });

  test("a new two-factor challenge buys no new guesses", async () => {
    const owner = await stranger().signUp();
    await owner.post("/api/auth/two-factor/enable", { password: PASSWORD });
    await (await app.auth.$context).internalAdapter.updateUser(owner.id, { twoFactorEnabled: true });
    const seen = [];
    for (let challenge = 0; challenge < 4; challenge++) {
      const thief = stranger();
      expect(await (await thief.signIn(owner.email)).json()).toMatchObject({ twoFactorRedirect: true });
      seen.push(
        ...(await statuses(3, () =>
          thief.post("/api/auth/two-factor/verify-backup-code", { code: "wrong" }),
        )),
      );
    }
    // Enabling it was one of the ten.
    expect(seen).toEqual([...times(9, 401), ...times(3, 429)]);
  });
});

test("mail is held to Better Auth's own three a minute per address", async () => {
  const visitor = new Visitor(app, { ip: newAddress() });
  const ask = () => visitor.post("/api/auth/request-password-reset", { email: newEmail() });
  expect(await statuses(3, ask)).toEqual(times(3, 200));
  expect(Number((await ask()).headers.get("retry-after"))).toBeGreaterThan(10);
});

test("a device may poll for its token", async () => {
  const device = new Visitor(app, { ip: newAddress() });
  const poll = {
    grant_type: "urn:ietf:params:oauth:grant-type:device_code",
    device_code: "x",
    client_id: "x",
  };
  expect(await statuses(12, () => device.post("/api/auth/device/token", poll))).toEqual(times(12, 400));
});

test("a session records the edge's address, not X-Forwarded-For", async () => {
  const visitor = new Visitor(app, { ip: "203.0.113.7" });
  const account = { name: "A", email: newEmail(), password: PASSWORD };
  await visitor.post("/api/auth/sign-up/email", account, { "x-forwarded-for": "192.0.2.1" });
  expect(await (await visitor.send("/api/caller")).json()).toMatchObject({
    session: { ipAddress: "203.0.113.7" },
  });
});
