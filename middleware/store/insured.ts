import type { Redis } from "ioredis";
import type * as Flexible from "rate-limiter-flexible";
// @ts-expect-error Likewise from lib/, since the package's index loads every database adapter.
import CompatibleAbstract from "rate-limiter-flexible/lib/RateLimiterCompatibleAbstract.js";
// @ts-expect-error The package types this class, but exports it only from lib/.
import InsuredAbstract from "rate-limiter-flexible/lib/RateLimiterInsuredAbstract.js";
import type { Reporter } from "../events.ts";
import { healthOf, type StoreHealth } from "./health.ts";
import type { MemoryStore } from "./memory.ts";
import type { Check, Store, Verdict } from "./meter.ts";
import { ValkeyStore } from "./valkey.ts";

/** rate-limiter-flexible passes its options through untouched, so they carry all of a request's checks. */
interface Consumer {
  consume(key: string, points: number, checks: readonly Check[]): Promise<Verdict>;
}

const Insured: new (
  options: Omit<Flexible.IRateLimiterOptions, "insuranceLimiter"> & { insuranceLimiter: Consumer },
) => Consumer = InsuredAbstract;
const Compatible: new () => object = CompatibleAbstract;

/** The stock insurance, RateLimiterMemory, starts every key from zero and has no cap. */
class MirrorInsurance extends Compatible implements Consumer {
  readonly keyPrefix = "";
  blockDuration = 0;
  execEvenly = false;
  readonly #memory: MemoryStore;

  constructor(memory: MemoryStore) {
    super();
    this.#memory = memory;
  }

  async consume(_key: string, _points: number, checks: readonly Check[]): Promise<Verdict> {
    return this.#memory.decide(checks);
  }
}

/** The library calls `_consume`, and hands the request to the insurance if that fails. */
class SlidingLimiter extends Insured {
  readonly #valkey: ValkeyStore;
  readonly #memory: MemoryStore;
  readonly #now: () => number;

  constructor(valkey: ValkeyStore, memory: MemoryStore, now: () => number) {
    super({ points: 1, duration: 0, insuranceLimiter: new MirrorInsurance(memory) });
    this.#valkey = valkey;
    this.#memory = memory;
    this.#now = now;
  }

  async _consume(_key: string, _points: number, checks: readonly Check[]): Promise<Verdict> {
    const askedAt = this.#now();
    const verdict = await this.#valkey.decide(checks);
    // Requests in flight together all passed `recall` before any of them was counted.
    if (verdict.admitted && checks.some((check) => this.#memory.isBlockedByOutage(check, askedAt))) {
      return this.#memory.recall(checks, askedAt) ?? verdict;
    }
    this.#memory.mirror(checks, verdict, askedAt);
    return verdict;
  }
}

export interface InsuredStoreOptions {
  readonly client: Redis;
  readonly memory: MemoryStore;
  readonly capBytes: number;
  readonly clock: (() => number) | undefined;
  readonly report: Reporter;
}

/** Valkey while it answers, and this process's mirror of it while it does not. */
export class InsuredStore implements Store {
  readonly #health: StoreHealth;
  readonly #memory: MemoryStore;
  readonly #limiter: SlidingLimiter;
  readonly #now: () => number;

  constructor({ client, memory, capBytes, clock, report }: InsuredStoreOptions) {
    this.#health = healthOf(client);
    this.#memory = memory;
    this.#now = clock ?? (() => Date.now());
    const onFull = () => report({ type: "state-full", store: "valkey" });
    const valkey = new ValkeyStore(client, { capBytes, clock, onFull, run: this.#health.run });
    this.#limiter = new SlidingLimiter(valkey, memory, this.#now);
  }

  decide(checks: readonly Check[]): Verdict | Promise<Verdict> {
    if (!this.#health.isUp) return this.#memory.decide(checks);
    return this.#memory.recall(checks, this.#now()) ?? this.#limiter.consume("", 1, checks);
  }
}
