import type { Redis } from "ioredis";
import { healthOf } from "./health.ts";
import { KEY_PREFIX } from "./meter.ts";
import { Recent } from "./recent.ts";
import { WRITING } from "./scripts.ts";

export const COOKIE_LIFETIME_SECONDS = 365 * 86_400;
/** For replicas whose clocks are ahead, and sign-ins with the old password that are still being answered. */
const LEEWAY_SECONDS = 60;
const REMEMBERED = 10_000;

const SAVE = `${WRITING}\nreturn redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])`;

const keyOf = (name: string) => `${KEY_PREFIX}revoked:${name}`;

/**
 * For each account name whose password has changed, a cut-off: device cookies that expire by then no longer count.
 * It is kept in Valkey, and this process answers from what it last read or wrote.
 */
export class Revocations {
  readonly #known = new Recent<number>(REMEMBERED);
  readonly #unsaved = new Map<string, number>();
  readonly #client: Redis | undefined;
  readonly #now: () => number;
  readonly close: () => void;

  constructor(client: Redis | undefined, now: () => number) {
    this.#client = client;
    this.#now = now;
    this.close = client ? healthOf(client).subscribe((isUp) => isUp && void this.#save()) : () => {};
  }

  /** In epoch seconds; 0 if there is none. */
  cutOffOf(name: string): number {
    return this.#known.get(name) ?? 0;
  }

  /** Never rejects. */
  async load(names: readonly string[]): Promise<void> {
    const client = this.#client;
    if (!client || names.length === 0) return;
    const stored = await healthOf(client)
      .run(() => client.mget(names.map(keyOf)))
      .catch(() => []);
    names.forEach((name, index) => {
      if (Number(stored[index]) > this.cutOffOf(name)) this.#known.set(name, Number(stored[index]));
    });
  }

  /** Holds in this process at once. Never rejects: what Valkey misses is saved when it is back. */
  revoke(names: readonly string[]): Promise<void> {
    const latestExpiry = Math.floor(this.#now() / 1000) + COOKIE_LIFETIME_SECONDS + LEEWAY_SECONDS;
    for (const name of names) {
      // A cookie issued since the last cut-off expires a second after it.
      const cutOff = Math.max(latestExpiry, this.cutOffOf(name) + 1);
      this.#known.set(name, cutOff);
      if (this.#client && this.#unsaved.size < REMEMBERED) this.#unsaved.set(name, cutOff);
    }
    return this.#save();
  }

  async #save(): Promise<void> {
    const client = this.#client as Redis;
    const lifetime = COOKIE_LIFETIME_SECONDS + 2 * LEEWAY_SECONDS;
    const saves = [...this.#unsaved].map(async ([name, cutOff]) => {
      await healthOf(client).run(() => client.eval(SAVE, 1, keyOf(name), cutOff, lifetime));
      if (this.#unsaved.get(name) === cutOff) this.#unsaved.delete(name);
    });
    await Promise.allSettled(saves);
  }
}
