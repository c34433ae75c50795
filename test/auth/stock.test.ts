/** What the adapter works around. If one of these fails after an upgrade, a workaround may be able to go. */
import { apiKey } from "@better-auth/api-key";
import { redisStorage } from "@better-auth/redis-storage";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { startStores } from "./replica.ts";
import { times, Visitor } from "./visitor.ts";

const { valkey, stock } = await startStores();

test("with secondaryStorage, Better Auth fails without Valkey, yet answers 200 to a sign-out that does not hold", async () => {
  const client = new Redis(valkey.url, { maxRetriesPerRequest: 0, retryStrategy: () => 20 }).on(
    "error",
    () => {},
  );
  onTestFinished(() => client.disconnect());
  const app = await stock({
    secondaryStorage: redisStorage({ client }),
    session: { storeSessionInDatabase: true },
  });
  const visitor = await new Visitor(app).signUp();
  const thief = visitor.copy();

  await valkey.stop();
  await expect(visitor.user()).rejects.toThrow("answered 500");
  expect((await visitor.signOut()).status).toBe(200);

  await valkey.start();
  await expect.poll(() => thief.user(), { timeout: 5_000 }).toMatchObject({ id: visitor.id });
});

test("verifyApiKey writes on every call, and keeps a limit of its own when Better Auth's is off", async () => {
  const app = await stock({ plugins: [apiKey()], rateLimit: { enabled: false } });
  const owner = await new Visitor(app).signUp();
  const { key } = await app.auth.api.createApiKey({ body: { userId: owner.id } });
  const verdicts = [];
  for (let call = 0; call < 11; call++)
    verdicts.push((await app.auth.api.verifyApiKey({ body: { key } })).valid);
  expect(verdicts).toEqual([...times(10, true), false]);
  expect(app.queries.filter((text) => text.startsWith('update "apikey"'))).toHaveLength(20);
});
