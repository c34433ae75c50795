import { setTimeout as sleep } from "node:timers/promises";
import { admin, multiSession } from "better-auth/plugins";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { sql } from "../support/postgres.ts";
import { startStores } from "./replica.ts";
import { PASSWORD, statuses, times, Visitor } from "./visitor.ts";

const GUARANTEE_MS = 2_000;

const { postgres, valkey, replica } = await startStores();
const settings = () => ({ plugins: [admin(), multiSession()], user: { deleteUser: { enabled: true } } });
const reader = await replica(settings());
// Its deletes never reach Valkey, so only the database can tell the other replica of a change.
const line = await valkey.proxy();
const cutOff = await replica({ ...settings(), valkeyUrl: line.url });
line.cut();

const run = (text, ...values) => sql(postgres.url, text, values);
const userOf = async (visitor) => (await (await visitor.send("/api/caller")).json()).user ?? null;
const sessionReads = (app) => app.queries.filter((text) => /^select .*"session"/.test(text)).length;

/** Proves that the session is served from Valkey: only a copy still has the name it had before. */
async function signUpWithCopy(app = reader) {
  const visitor = await new Visitor(app).signUp();
  await vi.waitFor(async () => {
    await run(`update "user" set name = 'Test' where id = $1`, visitor.id);
    await userOf(visitor);
    await run(`update "user" set name = 'Edited by SQL' where id = $1`, visitor.id);
    expect(await userOf(visitor)).toMatchObject({ name: "Test" });
  }, 10_000);
  return visitor;
}

describe("a session's copy in Valkey", () => {
  test("answers look-ups as the database would, and comes back when lost", async () => {
    const visitor = await new Visitor(reader).signUp();
    const read = () => reader.auth.api.getSession({ headers: visitor.headers() });
    await valkey.admin.flushall();
    const fromDatabase = await read();
    const before = sessionReads(reader);
    expect(await read()).toStrictEqual(fromDatabase);
    expect(await statuses(10, () => visitor.send("/api/caller"))).toEqual(times(10, 200));
    expect(sessionReads(reader)).toBe(before);
  });

  test("is made at sign-in, expires, and shows neither token nor email", async () => {
    await valkey.admin.flushall();
    const visitor = await new Visitor(reader).signUp();
    const [{ token }] = await run('select token from session where "userId" = $1', visitor.id);
    const [key] = await valkey.admin.keys("better-auth:*");
    const value = await valkey.admin.get(key);
    const stored = key + value + Buffer.from(value, "base64");
    expect(stored).not.toContain(token);
    expect(stored).not.toContain(visitor.email);
    expect(await valkey.admin.ttl(key)).toBeGreaterThan(0);
  });

  test("cannot be swapped for another user's", async () => {
    await valkey.admin.flushall();
    const visitors = [await new Visitor(reader).signUp(), await new Visitor(reader).signUp()];
    const keys = await valkey.admin.keys("better-auth:*");
    const [first, second] = await valkey.admin.mget(keys);
    await valkey.admin.mset(keys[0], second, keys[1], first);
    for (const visitor of visitors) expect(await userOf(visitor)).toMatchObject({ id: visitor.id });
  });

  test("gives way to an edit made with SQL after five minutes, when old records are cleared too", async () => {
    const app = await replica({ ...settings(), databaseUrl: postgres.url });
    const visitor = await signUpWithCopy(app);
    await run(`insert into "sessionChange" values ('old', 'old', now() - interval '1 hour')`);
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 301_000 });
    onTestFinished(() => vi.useRealTimers());
    expect(await userOf(visitor)).toMatchObject({ name: "Edited by SQL" });

    await userOf(visitor.copy(await replica(settings())));
    await expect.poll(() => run(`select 1 from "sessionChange" where id = 'old'`)).toEqual([]);
  });
});

describe.concurrent("on a replica cut off from Valkey", () => {
  async function otherDevice(visitor) {
    const device = new Visitor(cutOff);
    await device.signIn(visitor.email);
    return device;
  }
  const fromOtherDevice = (path, body) => async (visitor) =>
    (await otherDevice(visitor)).post(`/api/auth${path}`, body);
  const tokenOf = async ({ id }) => (await run('select token from session where "userId" = $1', id))[0].token;
  const asAdmin = (path, body) => async (visitor) => {
    const operator = await new Visitor(cutOff).signUp();
    await (await cutOff.auth.$context).internalAdapter.updateUser(operator.id, { role: "admin" });
    return operator.post(`/api/auth/admin${path}`, { userId: visitor.id, ...body });
  };

  const endings = {
    "sign-out": (visitor) => visitor.copy(cutOff).signOut(),
    "sign-out of a browser's other accounts": async (visitor) =>
      (await visitor.copy(cutOff).signUp()).signOut(),
    "revoke-session": async (visitor) =>
      fromOtherDevice("/revoke-session", { token: await tokenOf(visitor) })(visitor),
    "revoke-sessions": fromOtherDevice("/revoke-sessions"),
    "revoke-other-sessions": fromOtherDevice("/revoke-other-sessions"),
    "a password change": fromOtherDevice("/change-password", {
      currentPassword: PASSWORD,
      newPassword: "a new password",
      revokeOtherSessions: true,
    }),
    "a password reset": async ({ email }) => {
      await new Visitor(cutOff).post("/api/auth/request-password-reset", { email });
      const { token } = cutOff.mail.find(({ user }) => user.email === email);
      return new Visitor(cutOff).post("/api/auth/reset-password", { token, newPassword: "a new password" });
    },
    "deleting the user": fromOtherDevice("/delete-user", { password: PASSWORD }),
    "a ban": asAdmin("/ban-user"),
  };

  test.for(Object.keys(endings))("%s ends the session on the other replica", async (name, { expect }) => {
    const visitor = await signUpWithCopy();
    expect((await endings[name](visitor)).status).toBe(200);
    await sleep(GUARANTEE_MS);
    expect(await userOf(visitor)).toBeNull();
  });

  test("a change to the user or the session reaches the other replica", async ({ expect }) => {
    const [byId, byEmail, bySession] = [
      await signUpWithCopy(),
      await signUpWithCopy(),
      await signUpWithCopy(),
    ];
    const { internalAdapter } = await cutOff.auth.$context;
    await asAdmin("/set-role", { role: "admin" })(byId);
    await internalAdapter.updateUserByEmail(byEmail.email.toUpperCase(), { emailVerified: true });
    await internalAdapter.updateSession(await tokenOf(bySession), { expiresAt: new Date() });
    await sleep(GUARANTEE_MS);
    expect(await userOf(byId)).toMatchObject({ role: "admin" });
    expect(await userOf(byEmail)).toMatchObject({ emailVerified: true });
    expect(await userOf(bySession)).toBeNull();
  });

  test("a reset token that is spent is spent on the other replica", async ({ expect }) => {
    const { email } = await new Visitor(reader).signUp();
    await new Visitor(reader).post("/api/auth/request-password-reset", { email });
    const { token } = reader.mail.at(-1);
    const reset = (app) =>
      new Visitor(app).post("/api/auth/reset-password", { token, newPassword: "a new password" });
    expect([(await reset(cutOff)).status, (await reset(reader)).status]).toEqual([200, 400]);
  });

  test("revoking other sessions reaches past Better Auth's first hundred", async ({ expect }) => {
    const visitor = await new Visitor(cutOff).signUp();
    await run(
      `insert into session (id, token, "userId", "expiresAt", "updatedAt")
       select 'many' || n, 'many' || n, $1, now() + interval '1 day', now() from generate_series(1, 120) n`,
      visitor.id,
    );
    await visitor.post("/api/auth/revoke-other-sessions");
    expect(await run('select 1 from session where "userId" = $1', visitor.id)).toHaveLength(1);
  });
});

describe.concurrent("when the database", () => {
  async function ownDatabase() {
    const databaseUrl = await postgres.createDatabase();
    return { app: await replica({ databaseUrl }), run: (text) => sql(databaseUrl, text) };
  }

  test.for([
    ["cannot record a sign-out", 'insert on "sessionChange"'],
    ["cannot delete the session", "delete on session"],
  ])("%s, it answers 503 and can be tried again", async ([, event], { expect }) => {
    const { app, run } = await ownDatabase();
    const visitor = await new Visitor(app).signUp();
    await run(`create function refuse() returns trigger language plpgsql as $$ begin raise 'disk full'; end $$;
               create trigger refuse before ${event} execute function refuse()`);
    expect((await visitor.signOut()).status).toBe(503);
    await expect(app.auth.api.signOut({ headers: visitor.headers() })).rejects.toMatchObject({
      statusCode: 503,
    });
    expect((await visitor.post("/api/auth/revoke-sessions")).status).toBe(500);
    expect(await userOf(visitor)).toMatchObject({ id: visitor.id });

    await run("drop function refuse cascade");
    const thief = visitor.copy();
    expect((await visitor.signOut()).status).toBe(200);
    expect(await userOf(thief)).toBeNull();
  });

  test.for([
    ["will not show the change log", 'alter table "sessionChange" rename to hidden'],
    [
      "has more changes than can be followed",
      `insert into "sessionChange" select n, n, now() from generate_series(1, 2500) n`,
    ],
  ])("%s, a replica stops trusting Valkey", async ([, fault], { expect }) => {
    const { app, run } = await ownDatabase();
    const visitor = await new Visitor(app).signUp();
    await run(`${fault}; delete from session`);
    await sleep(GUARANTEE_MS);
    expect(await userOf(visitor)).toBeNull();
  });
});
