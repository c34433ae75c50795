import type { Redis } from "ioredis";
import type * as Flexible from "rate-limiter-flexible";
// @ts-expect-error Likewise from lib/, since the package's index loads every database adapter.
import CompatibleAbstract from "rate-limiter-flexible/lib/RateLimiterCompatibleAbstract.js";
// @ts-expect-error The package types this class, but exports it only from lib/.
import InsuredAbstract from "rate-limiter-flexible/lib/RateLimiterInsuredAbstract.js";
import { type Batch, Batcher } from "./batcher.ts";
import { healthOf, type StoreHealth } from "./health.ts";
import {
  asDifference,
  type Change,
  type ChargedAt,
  type Check,
  type RuleStore,
  type Verdict,
} from "./meter.ts";
import type { Asked } from "./process/known-blocks.ts";
import type { Mirror } from "./process/mirror.ts";
import type { ValkeyStore } from "./valkey.ts";
import { WriteBack } from "./write-back.ts";

/** rate-limiter-flexible passes its options through untouched, so they carry a whole batch of requests. */
interface Consumer {
  consume(key: string, points: number, batch: Batch): Promise<Verdict[]>;
}

const Insured: new (
  options: Omit<Flexible.IRateLimiterOptions, "insuranceLimiter"> & { insuranceLimiter: Consumer },
) => Consumer = InsuredAbstract;
const Compatible: new () => object = CompatibleAbstract;

type DecideAll = (batch: Batch) => Promise<Verdict[]>;

/** The stock insurance, RateLimiterMemory, starts every key from zero and has no cap. */
class Insurance extends Compatible implements Consumer {
  readonly keyPrefix = "";
  blockDuration = 0;
  execEvenly = false;
  readonly consume: Consumer["consume"];

  constructor(decideAll: DecideAll) {
    super();
    this.consume = (_key, _points, batch) => decideAll(batch);
  }
}

/** The library calls `_consume`, and hands the batch to its insurance if that fails. */
class SlidingLimiter extends Insured {
  readonly #decideAll: DecideAll;

  constructor(decideAll: DecideAll, fallback: DecideAll) {
    super({ points: 1, duration: 0, insuranceLimiter: new Insurance(fallback) });
    this.#decideAll = decideAll;
  }

  _consume(_key: string, _points: number, batch: Batch): Promise<Verdict[]> {
    return this.#decideAll(batch);
  }
}

function answered(mirror: Mirror, at: number, epoch: number): Asked {
  return { at, epoch, latencyMs: Math.max(0, mirror.now() - at) };
}

/** Valkey while it answers, and this process's mirror of it while it does not. */
export class FallbackStore implements RuleStore {
  readonly #health: StoreHealth;
  readonly #valkey: ValkeyStore;
  readonly #mirror: Mirror;
  readonly #batcher: Batcher;
  readonly #writeBack: WriteBack;

  constructor(client: Redis, valkey: ValkeyStore, mirror: Mirror) {
    const limiter = new SlidingLimiter(this.#decideInValkey, this.#decideUnanswered);
    this.#health = healthOf(client);
    this.#valkey = valkey;
    this.#mirror = mirror;
    this.#batcher = new Batcher((batch) => limiter.consume("", 1, batch));
    this.#writeBack = new WriteBack(valkey, this.#health, mirror.now);
  }

  decide(checks: readonly Check[]): Verdict | Promise<Verdict> {
    if (this.#health.isUp) return this.#mirror.knownRefusal(checks, true) ?? this.#batcher.decide(checks);
    const verdict = this.#mirror.decideAlone(checks);
    this.#writeBack.addUnsent(checks, verdict);
    return verdict;
  }

  knownRefusal(checks: readonly Check[]): Verdict | undefined {
    return this.#mirror.knownRefusal(checks, this.#health.isUp);
  }

  /** Tells Valkey what it has missed. Call it when Valkey is back. */
  writeBack(): Promise<void> {
    return this.#writeBack.flush();
  }

  async settle(changes: readonly Change[], chargedAt: ChargedAt): Promise<void> {
    const mirror = this.#mirror;
    const [at, epoch] = [mirror.now(), mirror.blocks.epoch];
    const local = changes.map(asDifference);
    // Room is made here at once, as the client's next request may come before Valkey's answer.
    mirror.settle(
      local.filter(({ kind }) => kind !== "failure" && kind !== "charge"),
      chargedAt,
    );
    const direct: Change[] = [];
    for (const change of changes) {
      const { kind, check } = change;
      const spentAt = chargedAt.process ?? at;
      if (kind === "total") this.#writeBack.set(change, change.isConfirmed ? at : spentAt);
      // Valkey has nothing to give back of what was charged during an outage, but for a slot that was renewed since.
      else if (kind !== "refund" || check.holder || chargedAt.valkey !== undefined) direct.push(change);
      else this.#writeBack.addHits(check, -check.cost, spentAt);
    }
    const [failures] = await Promise.all([
      direct.length > 0 ? this.#valkey.settle(direct, chargedAt).catch(() => undefined) : undefined,
      direct.length < changes.length && this.#writeBack.flush(),
    ]);
    direct.forEach(({ kind, check }, index) => {
      if (kind === "failure") mirror.fail(check, failures?.[index] || undefined, answered(mirror, at, epoch));
    });
    for (const { kind, check } of local)
      if (kind === "charge") mirror.memory.record(check, at, !this.#health.isUp);
  }

  readonly #decideInValkey: DecideAll = async (batch) => {
    const mirror = this.#mirror;
    const [at, epoch] = [mirror.now(), mirror.blocks.epoch];
    const verdicts = await this.#valkey.decideAll(batch, at);
    const asked = answered(mirror, at, epoch);
    return verdicts.map((verdict, index) => {
      const checks = batch[index] as readonly Check[];
      const standing = mirror.learn(checks, verdict, asked);
      if (standing !== verdict) this.#writeBack.addUncertain(checks, standing);
      return standing;
    });
  };

  readonly #decideUnanswered: DecideAll = async (batch) =>
    batch.map((checks) => {
      const verdict = this.#mirror.decideAlone(checks);
      this.#writeBack.addUncertain(checks, verdict);
      return verdict;
    });
}
