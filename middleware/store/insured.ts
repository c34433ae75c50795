import type { Redis } from "ioredis";
import type * as Flexible from "rate-limiter-flexible";
// @ts-expect-error Likewise from lib/, since the package's index loads every database adapter.
import CompatibleAbstract from "rate-limiter-flexible/lib/RateLimiterCompatibleAbstract.js";
// @ts-expect-error The package types this class, but exports it only from lib/.
import InsuredAbstract from "rate-limiter-flexible/lib/RateLimiterInsuredAbstract.js";
import { type Batch, Batcher } from "./batcher.ts";
import { healthOf, type StoreHealth } from "./health.ts";
import type { Change, ChargedAt, Check, RuleStore, Verdict } from "./meter.ts";
import type { Asked } from "./process/known-blocks.ts";
import type { Mirror } from "./process/mirror.ts";
import type { ValkeyStore } from "./valkey.ts";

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
  readonly #mirror: Mirror;

  constructor(mirror: Mirror) {
    super();
    this.#mirror = mirror;
  }

  async consume(_key: string, _points: number, batch: Batch): Promise<Verdict[]> {
    return batch.map((checks) => this.#mirror.decideAlone(checks));
  }
}

/** The library calls `_consume`, and hands the batch to the insurance if that fails. */
class SlidingLimiter extends Insured {
  readonly #valkey: ValkeyStore;
  readonly #mirror: Mirror;

  constructor(valkey: ValkeyStore, mirror: Mirror) {
    super({ points: 1, duration: 0, insuranceLimiter: new MirrorInsurance(mirror) });
    this.#valkey = valkey;
    this.#mirror = mirror;
  }

  async _consume(_key: string, _points: number, batch: Batch): Promise<Verdict[]> {
    const mirror = this.#mirror;
    const [at, epoch] = [mirror.now(), mirror.blocks.epoch];
    const verdicts = await this.#valkey.decideAll(batch, at);
    const asked = answered(mirror, at, epoch);
    return verdicts.map((verdict, index) => mirror.learn(batch[index] as readonly Check[], verdict, asked));
  }
}

function answered(mirror: Mirror, at: number, epoch: number): Asked {
  return { at, epoch, latencyMs: Math.max(0, mirror.now() - at) };
}

/** Valkey while it answers, and this process's mirror of it while it does not. */
export class InsuredStore implements RuleStore {
  readonly #health: StoreHealth;
  readonly #valkey: ValkeyStore;
  readonly #mirror: Mirror;
  readonly #batcher: Batcher;

  constructor(client: Redis, valkey: ValkeyStore, mirror: Mirror) {
    const limiter = new SlidingLimiter(valkey, mirror);
    this.#health = healthOf(client);
    this.#valkey = valkey;
    this.#mirror = mirror;
    this.#batcher = new Batcher((batch) => limiter.consume("", 1, batch));
  }

  decide(checks: readonly Check[]): Verdict | Promise<Verdict> {
    if (!this.#health.isUp) return this.#mirror.decideAlone(checks);
    return this.#mirror.knownRefusal(checks, true) ?? this.#batcher.decide(checks);
  }

  knownRefusal(checks: readonly Check[]): Verdict | undefined {
    return this.#mirror.knownRefusal(checks, this.#health.isUp);
  }

  async settle(changes: readonly Change[], chargedAt: ChargedAt): Promise<void> {
    const mirror = this.#mirror;
    const [at, epoch] = [mirror.now(), mirror.blocks.epoch];
    // Room is made here at once, as the client's next request may come before Valkey's answer.
    const makingRoom = changes.filter(({ kind }) => kind !== "failure" && kind !== "charge");
    mirror.settle(makingRoom, chargedAt);
    // Valkey has nothing to give back of what was charged during an outage, but for a slot that was renewed since.
    const shared = changes.filter(
      ({ kind, check }) => kind !== "refund" || check.holder || chargedAt.valkey !== undefined,
    );
    if (shared.length === 0) return;
    const failures = await this.#valkey.settle(shared, chargedAt).catch(() => undefined);
    shared.forEach(({ kind, check }, index) => {
      if (kind === "failure") mirror.fail(check, failures?.[index] || undefined, answered(mirror, at, epoch));
      if (kind === "charge") mirror.memory.record(check, at, failures === undefined);
    });
  }
}
