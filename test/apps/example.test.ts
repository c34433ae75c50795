import { readdirSync, utimesSync } from "node:fs";
import { connect } from "node:net";
import { checkEndpoints } from "firsthop/better-auth";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { encodeRateLimits } from "../../middleware/env.ts";
import { newAddress, newEmail, PASSWORD, statuses, times, Visitor } from "../auth/visitor.ts";
import { sql } from "../support/postgres.ts";
import { freePort } from "../support/valkey.ts";
import { alertIn, EDGE_SECRET, startExample, submit } from "./example.ts";

const example = await startExample();
afterAll(() => example.close());
const app = await example.startApp();

const json = async (response) => (await response).json();
const newKey = async (owner) => (await json(owner.post("/api/auth/api-key/create"))).key;

test("migrating again changes nothing", async () => {
  const ada = await new Visitor(app).signUp();
  await example.migrate();
  expect(await ada.user()).toMatchObject({ email: ada.email });
});

test("whoami gives the address only when the edge vouches for it", async () => {
  const visitor = new Visitor(app, { ip: "203.0.113.9" });
  expect(await json(visitor.send("/api/whoami"))).toMatchObject({ ip: "203.0.113.9", user: null });
  expect(await json(fetch(`${app.origin}/api/whoami`, { headers: visitor.headers() }))).toMatchObject({
    ip: null,
  });
});

describe("before any script has loaded", () => {
  test("a person signs up, writes, makes a key and signs out", async () => {
    const visitor = new Visitor(app);
    expect(await (await visitor.send("/sign-up")).text()).toContain('<form method="post"');
    const signUp = await submit(visitor, "/sign-up", {
      intent: "signUp",
      name: "A",
      email: newEmail(),
      password: PASSWORD,
    });
    expect([signUp.status, signUp.headers.get("location")]).toEqual([303, "/"]);

    await submit(visitor, "/", { intent: "addNote", text: "<script>'; drop table note; --" });
    expect(await (await visitor.send("/")).text()).toContain("&lt;script&gt;&#x27;; drop table note; --");
    expect(await (await submit(visitor, "/", { intent: "createApiKey" })).text()).toMatch(
      /id="api-key">\w{64}</,
    );

    const thief = visitor.copy();
    await submit(visitor, "/", { intent: "signOut" });
    expect((await thief.send("/")).headers.get("location")).toBe("/sign-in");
  });

  test("a fourth quick sign-in shows the wait, and no page repeats the password", async () => {
    const visitor = new Visitor(app, { ip: newAddress() });
    const attempt = () =>
      submit(visitor, "/sign-in", { intent: "signIn", email: newEmail(), password: PASSWORD });
    expect(alertIn(await (await attempt()).text())).toBe("Invalid email or password");
    expect(await statuses(2, attempt)).toEqual([401, 401]);
    const refused = await attempt();
    const page = await refused.text();
    expect(refused.status).toBe(429);
    expect(alertIn(page)).toContain(`Try again in ${refused.headers.get("retry-after")} seconds`);
    expect(page).not.toContain(PASSWORD);
  });
});

describe("notes", () => {
  test("belong to their writer, and the worker counts their words", async () => {
    const [writer, other] = await Promise.all([new Visitor(app).signUp(), new Visitor(app).signUp()]);
    const { note } = await json(writer.post("/api/notes", { text: "one two  three" }));
    await expect.poll(() => example.valkey.admin.exists(`bull:word-counts:note-${note.id}`)).toBe(1);
    const worker = example.startWorker();
    await expect
      .poll(() => json(writer.send("/api/notes")), { timeout: 15_000 })
      .toMatchObject({ notes: [{ text: "one two  three", words: 3 }] });
    expect(await json(other.send("/api/notes"))).toEqual({ notes: [] });
    expect((await new Visitor(app).send("/api/notes")).status).toBe(401);
    expect(await worker.stop()).toBe(0);
  });

  test.each([[null], [{}], [{ text: " " }], [{ text: "a\0b" }], [{ text: "x".repeat(2001) }]])(
    "bad input %# gets a 400 that explains",
    async (body) => {
      const response = await (await new Visitor(app).signUp()).post("/api/notes", body);
      expect([response.status, (await response.json()).message]).toEqual([
        400,
        expect.stringMatching(/^A note/),
      ]);
    },
  );
});

describe("uploads", () => {
  async function upload(visitor, name, content) {
    const body = new FormData();
    body.set("intent", "upload");
    body.set("file", new File([content], name, { type: "text/html" }));
    const response = await visitor.send("/", { method: "POST", body });
    if (response.status !== 303) return alertIn(await response.text());
    return /href="(\/uploads\/[^"]+)"/.exec(await (await visitor.send("/")).text())?.[1];
  }

  test("come back to their owner alone, as a download, whatever they are called", async () => {
    const [owner, other] = await Promise.all([new Visitor(app).signUp(), new Visitor(app).signUp()]);
    const path = await upload(owner, "../it's é.html", "<script>alert(1)</script>");
    const response = await owner.send(path);
    expect(await response.text()).toBe("<script>alert(1)</script>");
    expect(Object.fromEntries(response.headers)).toMatchObject({
      "content-type": "application/octet-stream",
      "content-disposition": "attachment; filename*=UTF-8''..%2Fit%27s%20%C3%A9.html",
      "x-content-type-options": "nosniff",
    });
    expect(readdirSync(example.uploads)).toContain(path.split("/").pop());
    expect((await other.send(path)).status).toBe(404);
    expect((await owner.send("/uploads/..%2Fserver.js")).status).toBe(404);
    expect((await new Visitor(app).send(path)).headers.get("location")).toBe("/sign-in");
  });

  test("that are empty, too large or anonymous are not kept", async () => {
    const [visitor, before] = [await new Visitor(app).signUp(), readdirSync(example.uploads)];
    expect(await upload(visitor, "empty", "")).toContain("is empty");
    expect(await upload(visitor, "large", "x".repeat(1_000_001))).toContain("over 1 MB");
    await upload(new Visitor(app), "anonymous", "x");
    expect(readdirSync(example.uploads)).toEqual(before);
  });

  test("of a deleted account are swept once they are a day old", async () => {
    const [stays, leaves] = await Promise.all([new Visitor(app).signUp(), new Visitor(app).signUp()]);
    const idOf = async (visitor) => (await upload(visitor, "file", "x")).split("/").pop();
    const [kept, old, recent] = [await idOf(stays), await idOf(leaves), await idOf(leaves)];
    for (const id of [kept, old]) utimesSync(`${example.uploads}/${id}`, 0, 0);
    await sql(example.postgres.url, 'delete from "user" where id = $1', [leaves.id]);
    await example.sweep();
    const left = readdirSync(example.uploads);
    expect([kept, old, recent].map((id) => left.includes(id))).toEqual([true, false, true]);
  });
});

describe("API keys", () => {
  test("write as their owner, under the owner's plan", async () => {
    const owner = await new Visitor(app).signUp();
    const headers = { "x-api-key": await newKey(owner), origin: null };
    const script = new Visitor(app);
    expect((await script.post("/api/notes", { text: "by key" }, headers)).status).toBe(201);
    expect(await json(owner.send("/api/notes"))).toMatchObject({ notes: [{ text: "by key" }] });
    expect(await statuses(60, () => script.send("/api/notes", { headers }))).toEqual([
      ...times(59, 200),
      429,
    ]);

    await sql(example.postgres.url, `update "user" set plan = 'pro' where id = $1`, [owner.id]);
    expect(await statuses(61, () => script.send("/api/notes", { headers }))).toEqual(times(61, 200));
  });

  test("their owner cannot choose a plan", async () => {
    const owner = await new Visitor(app).signUp();
    expect((await owner.post("/api/auth/update-user", { plan: "pro" })).status).toBe(400);
    expect(await owner.user()).toMatchObject({ plan: "free" });
  });
});

describe("bodies", () => {
  const chunked = (bytes) => ({
    method: "POST",
    duplex: "half",
    body: new Blob(["x".repeat(bytes)]).stream(),
  });

  test("past the cap get 413, whether or not they declare their length", async () => {
    const visitor = await new Visitor(app).signUp();
    expect((await visitor.post("/api/notes", { text: "x".repeat(1_100_000) })).status).toBe(413);
    const type = { "content-type": "application/x-www-form-urlencoded" };
    for (const path of ["/api/notes", "/sign-in", "/api/auth/sign-in/email"]) {
      expect([path, (await visitor.send(path, { ...chunked(1_100_000), headers: type })).status]).toEqual([
        path,
        413,
      ]);
    }
  });

  test.each(["/api/notes", "/api/auth/sign-in/email"])(
    "refused halfway by %s close the connection, which would block its next request",
    async (path) => {
      const { cookie } = Object.fromEntries((await new Visitor(app).signUp()).headers());
      const socket = connect(new URL(app.origin).port, "127.0.0.1").on("error", () => {});
      onTestFinished(() => socket.destroy());
      const statusLines = [];
      socket.on("data", (data) => statusLines.push(...(String(data).match(/HTTP\/1.1 \d+/g) ?? [])));
      const size = 2_000_000;
      socket.write(
        `POST ${path} HTTP/1.1\r\nHost: app\r\nCookie: ${cookie}\r\nTransfer-Encoding: chunked\r\n\r\n`,
      );
      socket.write(`${size.toString(16)}\r\n${"x".repeat(size)}\r\n0\r\n\r\n`);
      await expect.poll(() => statusLines, { timeout: 5_000 }).toEqual(["HTTP/1.1 413"]);
      await expect.poll(() => socket.closed, { timeout: 5_000 }).toBe(true);
    },
  );
});

test("events stream as they happen, and a stop signal ends the stream and the process", async () => {
  const replica = await example.startApp();
  const events = (await new Visitor(replica).send("/api/events")).body.pipeThrough(new TextDecoderStream());
  const seen = [];
  for await (const event of events) {
    if (seen.push(event) === 2) replica.stop();
  }
  expect(seen.slice(0, 2)).toEqual(['data: {"tick":0}\n\n', 'data: {"tick":1}\n\n']);
  expect(await replica.stop()).toBe(0);
});

test("with neither store reachable it starts, and /healthz names the release", async () => {
  const replica = await example.startApp({
    DATABASE_URL: `postgres://nobody@127.0.0.1:${await freePort()}/none`,
    VALKEY_URL: `redis://127.0.0.1:${await freePort()}`,
  });
  const response = await fetch(`${replica.origin}/healthz`);
  expect([response.status, await response.text()]).toEqual([200, expect.stringContaining("test-release")]);
  expect(await replica.stop()).toBe(0);
});

test("Better Auth's own limiter is off, so an environment's looser limit is the one in force", async () => {
  const replica = await example.startApp({
    RATE_LIMITS: encodeRateLimits({ credentialIp: { limit: 5, window: "1m" } }),
  });
  const visitor = new Visitor(replica, { ip: newAddress() });
  const seen = await Promise.all(times(6).map(async () => (await visitor.signIn(newEmail())).status));
  expect(seen.sort()).toEqual([...times(5, 401), 429]);
});

test("it outlives Postgres dropping a connection in the middle of a sign-up", async () => {
  const { url } = example.postgres;
  const terminate = (condition) =>
    sql(url, `select pg_terminate_backend(pid) from pg_stat_activity where ${condition}`);
  const signUps = Promise.allSettled(times(8).map(() => new Visitor(app).signUp()));
  await expect
    .poll(() => terminate("state = 'idle in transaction'"), { interval: 5, timeout: 10_000 })
    .not.toEqual([]);
  expect((await signUps).map(({ status }) => status)).toContain("rejected");
  expect(await (await new Visitor(app).signUp()).user()).not.toBeNull();
});

test("every one of its auth endpoints is classified", async () => {
  vi.stubEnv("DATABASE_URL", example.postgres.url);
  vi.stubEnv("BETTER_AUTH_URL", app.origin);
  vi.stubEnv("BETTER_AUTH_SECRET", EDGE_SECRET);
  onTestFinished(() => vi.unstubAllEnvs());
  const { auth } = await import("../../example/src/server/auth.ts");
  expect(() => checkEndpoints(auth)).not.toThrow();
});

test("a reading is one at a time for each user, and a listener who leaves pays for what was sent", async () => {
  const [ada, bob] = [await new Visitor(app).signUp(), await new Visitor(app).signUp()];
  await ada.post("/api/notes", { text: "word ".repeat(45) });
  const first = (await ada.post("/api/reading")).body.getReader();
  await first.read();
  expect((await ada.post("/api/reading")).status).toBe(429);
  expect(await (await bob.post("/api/reading")).text()).toContain("Words read: 0. Left this hour: 100.");
  await first.cancel();
  const left = await vi.waitFor(
    async () => /hour: (\d+)/.exec(await (await ada.post("/api/reading")).text())[1],
    { timeout: 20_000, interval: 300 },
  );
  expect(Number(left)).toBeGreaterThan(100 - 2 * 45);
  expect(Number(left)).toBeLessThan(100 - 45);
});
