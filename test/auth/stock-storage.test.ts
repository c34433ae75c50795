/** Why the plugin does not use Better Auth's `secondaryStorage`. If these fail after an upgrade, think again. */
import { redisStorage } from "@better-auth/redis-storage";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { startStores } from "./replica.ts";
import { Visitor } from "./visitor.ts";

const { valkey, stock } = await startStores();

test("left to itself, Better Auth fails without Valkey, yet answers 200 to a sign-out that does not hold", async () => {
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
