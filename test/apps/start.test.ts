import { afterAll, describe, expect, test } from "vitest";
import { encodeRateLimits } from "../../middleware/env.ts";
import { newAddress, newEmail, PASSWORD, statuses, times, Visitor } from "../auth/visitor.ts";
import { startExample, submit } from "./example.ts";
import { callServerFn } from "./server-functions.ts";

const example = await startExample();
afterAll(() => example.close());
const RATE_LIMITS = encodeRateLimits({
  writeIp: { limit: 6, window: "60s" },
  writeUser: { limit: 8, window: "60s" },
});
const app = await example.startApp({ RATE_LIMITS });

const atOneAddress = () => new Visitor(app, { ip: newAddress() });
const rejection = (call) =>
  call.then(
    (result) => expect.unreachable(`Resolved to ${JSON.stringify(result)}`),
    (error) => error,
  );

async function commandsDuring(action) {
  const { admin } = example.valkey;
  await admin.config("RESETSTAT");
  await action();
  const stats = [...(await admin.info("commandstats")).matchAll(/cmdstat_(\w+):calls=(\d+)/g)];
  return Object.fromEntries(stats.map(([, command, calls]) => [command, Number(calls)]));
}

describe("scope", () => {
  test.each([
    "/API/whoami",
    "/%61pi/whoami",
    "/api/whoami/",
    "/api/whoami%20",
    "/Api/WHOAMI//",
    "/%41PI/whoami",
  ])("%s reaches the route, and so is limited", async (path) => {
    const visitor = atOneAddress();
    expect(await (await visitor.send(path)).json()).toMatchObject({ ip: visitor.ip });
    expect(await statuses(6, () => visitor.send(path))).toEqual([...times(5, 200), 429]);
  });

  test("page loads are not limited, and they and /healthz send Valkey nothing", async () => {
    const visitor = atOneAddress();
    const commands = await commandsDuring(async () => {
      expect(await statuses(20, (index) => visitor.send(index % 2 ? "/sign-in" : "/healthz"))).toEqual(
        times(20, 200),
      );
    });
    expect(commands).toEqual({});
  });

  test("a signed-in write looks the session up once, from a route or a server function", async () => {
    const visitor = await new Visitor(app).signUp();
    const lookUps = async (action) => {
      const monitor = await example.valkey.admin.monitor();
      const commands = [];
      monitor.on("monitor", (_time, [name, key]) => commands.push(`${name} ${key}`));
      await action();
      await example.valkey.admin.echo("end");
      await expect.poll(() => commands).toContain("echo end");
      monitor.disconnect();
      return commands.filter((command) => command.startsWith("get better-auth:")).length;
    };
    expect(await lookUps(() => visitor.post("/api/notes", { text: "one" }))).toBe(1);
    expect(await lookUps(() => callServerFn(visitor, "addNote", { text: "two" }))).toBe(1);
    expect((await (await visitor.send("/api/notes")).json()).notes).toHaveLength(2);
  });
});

describe("a server function's caller", () => {
  test("gets the limiter's refusal as an error, with the wait", async () => {
    const visitor = await new Visitor(app).signUp();
    const write = () => callServerFn(visitor, "addNote", { text: "note" });
    for (let count = 0; count < 8; count++) expect(await write()).toEqual({ goTo: "/" });
    const refusal = await rejection(write());
    expect(refusal.status).toBe(429);
    expect(await refusal.json()).toMatchObject({
      error: "too_many_requests",
      retryAfter: Number(refusal.headers.get("retry-after")),
    });
  });

  test("would take a plain JSON 429 for a result, which is why the refusal is thrown", async () => {
    const server = { send: async () => Response.json({ retryAfter: 1 }, { status: 429 }) };
    await expect(callServerFn(server, "addNote")).resolves.toBeUndefined();
  });

  test("gets the same 429 from auth.api as from the endpoint, each attempt charged once", async () => {
    const visitor = atOneAddress();
    const signIn = () => callServerFn(visitor, "signIn", { email: newEmail(), password: PASSWORD });
    expect(await signIn()).toEqual({ problem: "Invalid email or password" });
    expect((await visitor.signIn(newEmail())).status).toBe(401);
    expect(await signIn()).toEqual({ problem: "Invalid email or password" });

    const [direct, overHttp] = [await rejection(signIn()), await visitor.signIn(newEmail())];
    for (const refusal of [direct, overHttp]) {
      expect([refusal.status, refusal.headers.get("cache-control")]).toEqual([429, "no-store"]);
      expect(await refusal.json()).toEqual({
        error: "too_many_requests",
        message: expect.stringMatching(/^Too many requests/),
        retryAfter: Number(refusal.headers.get("retry-after")),
      });
    }
  });

  test("who signed in before gets past stuffing from 50 addresses", async () => {
    const { email } = await new Visitor(app).signUp();
    const owner = new Visitor(app);
    const signIn = (visitor, password) => callServerFn(visitor, "signIn", { email, password });
    await signIn(owner, PASSWORD);
    await callServerFn(owner, "signOut");

    const guesses = await Promise.allSettled(times(50).map(() => signIn(new Visitor(app), "a wrong guess")));
    expect(guesses.filter(({ value }) => value?.problem)).toHaveLength(8);
    expect(guesses.filter(({ reason }) => reason?.status === 429)).toHaveLength(42);
    expect(await signIn(owner, PASSWORD)).toEqual({ goTo: "/" });
    expect(await owner.user()).toMatchObject({ email });
  });
});

describe("CSRF", () => {
  test("another site cannot call a server function, post a form or write to the API", async () => {
    const visitor = await new Visitor(app).signUp();
    const foreign = { origin: "https://other.example" };
    await expect(callServerFn(visitor, "addNote", { text: "x" }, foreign)).rejects.toThrow("Forbidden");
    expect((await submit(visitor, "/", { intent: "addNote", text: "x" }, foreign)).status).toBe(403);
    expect((await visitor.post("/api/notes", { text: "x" }, foreign)).status).toBe(403);
    expect((await visitor.post("/api/auth/sign-out", {}, foreign)).status).toBe(403);
    expect(await (await visitor.send("/api/notes")).json()).toEqual({ notes: [] });
  });

  test("in development, the app works under another name", async () => {
    const visitor = await new Visitor(app).signUp();
    const headers = { origin: "http://localhost:8080", "x-forwarded-host": "localhost:8080" };
    expect((await visitor.post("/api/auth/sign-out", {}, headers)).status).toBe(200);
  });

  test("behind TLS, cookies are secure and only the declared domains are trusted", async () => {
    const replica = await example.startApp({
      BETTER_AUTH_URL: "https://notes.example",
      BETTER_AUTH_TRUSTED_ORIGINS: "https://notes.example,https://www.notes.example",
    });
    const at = (host) => ({
      origin: `https://${host}`,
      "x-forwarded-proto": "https",
      "x-forwarded-host": host,
    });
    const visitor = new Visitor(replica);
    const account = { intent: "signUp", name: "A", email: newEmail(), password: PASSWORD };
    const cookies = (await submit(visitor, "/sign-up", account, at("notes.example"))).headers.getSetCookie();
    expect(cookies).toEqual(times(2, expect.stringMatching(/; Secure/)));
    expect(await callServerFn(visitor, "addNote", { text: "x" }, at("notes.example"))).toEqual({ goTo: "/" });
    expect((await visitor.post("/api/auth/sign-out", {}, at("other.example"))).status).toBe(403);
    expect((await visitor.post("/api/auth/sign-out", {}, at("www.notes.example"))).status).toBe(200);
  });
});
