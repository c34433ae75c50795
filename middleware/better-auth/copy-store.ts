import { redisStorage } from "@better-auth/redis-storage";
import type { Redis } from "ioredis";
import { healthOf } from "../store/health.ts";
import { COPY_LIFETIME_MS } from "./change-log.ts";

/** Session copies in Valkey. Nothing here throws: a failure is a miss, and the limiter reports the outage. */
export interface CopyStore {
  isUsable(): boolean;
  get(name: string): Promise<unknown>;
  set(name: string, sealed: string): Promise<unknown>;
  delete(name: string): Promise<unknown>;
}

export function copyStore(client: Redis | undefined): CopyStore {
  const storage = client && redisStorage({ client });
  const health = client && healthOf(client);

  // Sharing the limiter's view of the connection means that a request waits for one time-out, not one each.
  async function attempt(command: (store: NonNullable<typeof storage>) => Promise<unknown>) {
    return storage && health?.run(() => command(storage)).catch(() => undefined);
  }

  return {
    isUsable: () => health?.isUp ?? false,
    get: (name) => attempt((store) => store.get(name)),
    set: (name, sealed) => attempt((store) => store.set(name, sealed, COPY_LIFETIME_MS / 1000)),
    delete: (name) => attempt((store) => store.delete(name)),
  };
}
