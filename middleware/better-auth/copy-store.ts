import type { Redis } from "ioredis";
import { healthOf } from "../store/health.ts";
import { COPY_LIFETIME_MS } from "./change-log.ts";

/** That of Better Auth's Redis storage. Installing that package can give an app a second version of Better Auth's core. */
const PREFIX = "better-auth:";

/** Session copies in Valkey. Nothing here throws: a failure is a miss, and the limiter reports the outage. */
export interface CopyStore {
  isUsable(): boolean;
  get(name: string): Promise<unknown>;
  set(name: string, sealed: string): Promise<unknown>;
  delete(name: string): Promise<unknown>;
}

export function copyStore(client: Redis | undefined): CopyStore {
  const health = client && healthOf(client);

  // Sharing the limiter's view of the connection means that a request waits for one time-out, not one each.
  async function attempt(command: (valkey: Redis) => Promise<unknown>) {
    return client && health?.run(() => command(client)).catch(() => undefined);
  }

  return {
    isUsable: () => health?.isUp ?? false,
    get: (name) => attempt((valkey) => valkey.get(PREFIX + name)),
    set: (name, sealed) =>
      attempt((valkey) => valkey.setex(PREFIX + name, COPY_LIFETIME_MS / 1000, sealed).catch(unlessFull)),
    delete: (name) => attempt((valkey) => valkey.del(PREFIX + name)),
  };
}

/** A full Valkey takes no copy, and is no outage for the limiter. */
function unlessFull(error: Error): void {
  if (!error.message.startsWith("OOM ")) throw error;
}
