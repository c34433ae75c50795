import type { Redis } from "ioredis";
import type * as Flexible from "rate-limiter-flexible";
// @ts-expect-error Likewise from lib/, since the package's index loads every database adapter.
import CompatibleAbstract from "rate-limiter-flexible/lib/RateLimiterCompatibleAbstract.js";
// @ts-expect-error The package types this class, but exports it only from lib/.
import InsuredAbstract from "rate-limiter-flexible/lib/RateLimiterInsuredAbstract.js";
import type { Reporter } from "../events.ts";
import { type Batch, Batcher } from "./batcher.ts";
import { healthOf, type StoreHealth } from "./health.ts";
import type { MemoryStore } from "./memory.ts";
import type { Check, RuleStore, Verdict } from "./meter.ts";
import { ValkeyStore } from "./valkey.ts";

/** rate-limiter-flexible passes its options through untouched, so they carry a whole batch of requests. */
interface Consumer {
  consume(key: string, points: number, batch: Batch): Promise<Verdict[]>;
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

  async consume(_key: string, _points: number, batch: Batch): Promise<Verdict[]> {
    return batch.map((checks) => this.#memory.decide(checks));
  }
}

/** The library calls `_consume`, and hands the batch to the insurance if that fails. */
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

  async _consume(_key: string, _points: number, batch: Batch): Promise<Verdict[]> {
    const memory = this.#memory;
    const { epoch } = memory;
    const at = this.#now();
    const verdicts = await this.#valkey.decideAll(batch);
    const asked = { at, epoch, latencyMs: Math.max(0, this.#now() - at) };
    return verdicts.map((verdict, index) => {
      const checks = batch[index] as readonly Check[];
      // Requests in flight together were all let by before any of them was counted.
      if (verdict.admitted && memory.isBlockedByOutage(checks, at)) {
        return memory.knownRefusal(checks, at) ?? verdict;
      }
      memory.mirror(checks, verdict, asked);
      return verdict;
    });
  }
}

export interface InsuredStoreOptions {
  readonly client: Redis;
  readonly memory: MemoryStore;
  readonly capBytes: number;
  readonly clock: (() => number) | undefined;
  readonly report: Reporter;
  /** Told how long each call to Valkey took to be answered, or to fail. */
  readonly onCall?: ((ms: number) => void) | undefined;
}

/** Valkey while it answers, and this process's mirror of it while it does not. */
export class InsuredStore implements RuleStore {
  readonly #health: StoreHealth;
  readonly #memory: MemoryStore;
  readonly #batcher: Batcher;

  constructor({ client, memory, capBytes, clock, report, onCall }: InsuredStoreOptions) {
    const health = healthOf(client);
    const timed = <T>(command: () => Promise<T>) => {
      const start = performance.now();
      return health.run(command).finally(() => onCall?.(performance.now() - start));
    };
    const onFull = () => report({ type: "state-full", store: "valkey" });
    const valkey = new ValkeyStore(client, { capBytes, clock, onFull, run: onCall ? timed : health.run });
    const limiter = new SlidingLimiter(valkey, memory, clock ?? (() => Date.now()));
    this.#health = health;
    this.#memory = memory;
    this.#batcher = new Batcher((batch) => limiter.consume("", 1, batch));
  }

  decide(checks: readonly Check[]): Verdict | Promise<Verdict> {
    if (!this.#health.isUp) return this.#memory.decide(checks);
    return this.#memory.knownRefusal(checks) ?? this.#batcher.decide(checks);
  }

  knownRefusal(checks: readonly Check[]): Verdict | undefined {
    return this.#memory.knownRefusal(checks);
  }
}
