/** The plugin turns Better Auth's own limiter off, so it must stand in wherever ours is not mounted. */
import { betterAuth } from "better-auth";
import { describe, expect, test, vi } from "vitest";
import { firsthop } from "../../middleware/better-auth/index.ts";
import { checkVersion } from "../../middleware/better-auth/version.ts";
import { createLimiter } from "../../middleware/index.ts";
import { startStores } from "./replica.ts";
import { newAddress, statuses, times, Visitor } from "./visitor.ts";

const { replica } = await startStores();
const limits = { writeIp: { limit: 6, window: "1h" } };
const mounted = await replica({ limits });

describe.each([
  ["Better Auth's bare handler", { ...mounted, fetch: mounted.auth.handler }],
  ["the handler behind the limiter, which charges nothing twice", mounted],
  [
    "a handler that is given a copy of the request",
    {
      ...mounted,
      fetch: (request) => mounted.limiter.handle(request, () => mounted.auth.handler(new Request(request))),
    },
  ],
])("%s", (_, app) => {
  test("refuses an address's fourth wrong password", async () => {
    const { email } = await signedUp(app);
    const guesser = new Visitor(app, { ip: newAddress() });
    expect(await statuses(12, () => guesser.signIn(email, "wrong"))).toEqual([
      ...times(3, 401),
      ...times(9, 429),
    ]);
  });

  test("locks the account to strangers, and not to a known device", async () => {
    const { email, owner } = await signedUp(app);
    expect((await owner.signIn(email)).status).toBe(200);
    const guesses = await statuses(12, () => new Visitor(app).signIn(email, "wrong"));
    expect(guesses.slice(0, 8)).toEqual(times(8, 401));
    expect(guesses.at(-1)).toBe(429);
    expect((await new Visitor(app).signIn(email)).status).toBe(429);
    expect((await owner.signIn(email)).status).toBe(200);
  });

  test("counts other writes against the address", async () => {
    const visitor = new Visitor(app, { ip: newAddress() });
    const answers = await statuses(8, () => visitor.post("/api/auth/update-user", { name: "Ann" }));
    expect(answers).toEqual([...times(6, 401), 429, 429]);
  });
});

async function signedUp(app) {
  const owner = new Visitor(app);
  await owner.signUp();
  return { owner, email: (await owner.user()).email };
}

test("a cookie cache starts only if its whole delay is accepted", async () => {
  const start = async (acceptSignOutDelay) => {
    const session = { cookieCache: { enabled: true, maxAge: 120 } };
    const plugins = [firsthop(mounted.limiter, { acceptSignOutDelay })];
    return betterAuth({ ...mounted.auth.options, session, plugins }).$context;
  };
  await expect(start("119s")).rejects.toThrow('firsthop(limiter, { acceptSignOutDelay: "120s" })');
  await expect(start("2m")).resolves.toBeDefined();
});

test("a missing sessionChange table is reported at start-up, and one that is there is not", async () => {
  const [healthy, lacking] = [vi.fn(), vi.fn()];
  const { auth } = await replica({ onEvent: healthy });
  const limiter = createLimiter({ env: {}, onEvent: lacking });
  const plugin = firsthop(limiter);
  const schema = { sessionChange: { ...plugin.schema.sessionChange, modelName: "neverMigrated" } };
  await betterAuth({ ...auth.options, plugins: [{ ...plugin, schema }] }).$context;
  await vi.waitFor(() => expect(lacking).toHaveBeenCalledWith({ type: "no-session-table" }), 10_000);
  expect(healthy).not.toHaveBeenCalledWith({ type: "no-session-table" });
});

test("the plugin alone complains of an old Better Auth", () => {
  for (const version of ["1.6.30", "0.9.0", undefined])
    expect(() => checkVersion(version)).toThrow("needs Better Auth 1.7");
  for (const version of ["1.7.0-rc.4", "1.10.0", "2.0.0"]) expect(() => checkVersion(version)).not.toThrow();
});
