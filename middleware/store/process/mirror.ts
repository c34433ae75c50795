import {
  type Change,
  type ChargedAt,
  type Check,
  isExceeded,
  type LockMeter,
  lockMs,
  type Verdict,
} from "../meter.ts";
import { type Asked, KnownBlocks } from "./known-blocks.ts";
import { MemoryStore } from "./memory.ts";

const BLOCKS_SHARE = 1 / 4;

/** What this process knows of Valkey's counters: enough to refuse without asking, and to carry on in an outage. */
export class Mirror {
  readonly memory: MemoryStore;
  readonly blocks: KnownBlocks;
  readonly now: () => number;

  constructor(capBytes: number, clock: () => number) {
    this.memory = new MemoryStore(capBytes * (1 - BLOCKS_SHARE), clock);
    this.blocks = new KnownBlocks(capBytes * BLOCKS_SHARE, clock);
    this.now = clock;
  }

  decideAlone(checks: readonly Check[]): Verdict {
    return this.knownRefusal(checks, false) ?? this.memory.decide(checks);
  }

  /** A refusal that needs no word from Valkey: one that it gave, or one earned during an outage. */
  knownRefusal(checks: readonly Check[], canAsk: boolean): Verdict | undefined {
    if (this.blocks.isEmpty && this.memory.unsharedUntil === 0) return undefined;
    const now = this.now();
    for (const check of checks) {
      if (check.meter.shadow || (check.cost === 0 && check.meter.kind === "window")) continue;
      if (this.blocks.blocks(check, now, canAsk) || this.#isSpentInOutage(check, now))
        return this.#refusal(checks, now);
    }
    return undefined;
  }

  /** Gives the verdict that stands. */
  learn(checks: readonly Check[], verdict: Verdict, asked: Asked): Verdict {
    // Requests in flight together were all let by before any of them was counted.
    const mayBeSpent = verdict.admitted && this.memory.unsharedUntil > asked.at;
    if (mayBeSpent && checks.some((check) => !check.meter.shadow && this.#isSpentInOutage(check, asked.at))) {
      return this.#refusal(checks, asked.at);
    }
    for (let index = 0; index < checks.length; index++) {
      const check = checks[index] as Check;
      const left = verdict.left[index] as number;
      if (check.meter.kind === "lock") this.#heedLock(check as Check<LockMeter>, verdict, index, asked.at);
      if (verdict.admitted && left >= 0) this.memory.record(check, asked.at);
      // Another replica may release a slot at any moment.
      if (check.meter.kind === "slots") continue;
      // The wait of a larger cost says nothing of when the next hit would fit.
      const isBlocked = left < 0 ? check.cost <= 1 : left === 0;
      if (isBlocked) this.blocks.confirm(check, verdict.waitMs[index] as number, asked);
      else if (!this.blocks.isEmpty) this.blocks.forget(check.key);
    }
    return verdict;
  }

  settle(changes: readonly Change[], chargedAt: ChargedAt): void {
    this.memory.settle(changes, chargedAt);
    for (const { kind, check } of changes) {
      const makesRoom = kind === "success" || (kind === "refund" && check.meter.kind === "window");
      if (makesRoom) this.blocks.forget(check.key);
    }
  }

  /** `failures` is Valkey's count, if it has one. */
  fail(check: Check<LockMeter>, failures: number | undefined, asked: Asked): void {
    this.memory.setFailures(check, failures, asked.at);
    if (failures) this.blocks.confirm(check, lockMs(check.meter, failures), asked);
  }

  /** Another replica may have seen the success that clears these failures. */
  #heedLock(check: Check<LockMeter>, verdict: Verdict, index: number, now: number): void {
    const room = (verdict.left[index] as number) + (verdict.admitted ? check.cost : 0);
    const isClear = room >= check.meter.limit && !this.memory.hasUnshared(check, now);
    if (isClear) this.memory.setFailures(check, 0, now);
  }

  #isSpentInOutage(check: Check, now: number): boolean {
    if (this.memory.unsharedUntil <= now || !this.memory.hasUnshared(check, now)) return false;
    const own = this.memory.peek([check], now);
    return !own.admitted && own.waitMs[0] !== 0;
  }

  #refusal(checks: readonly Check[], now: number): Verdict {
    const own = this.memory.peek(checks, now);
    const waitMs = checks.map((check, index) =>
      Math.max(this.blocks.waitFor(check, now), isExceeded(own, index) ? (own.waitMs[index] as number) : 0),
    );
    const left = own.left.map((room, index) =>
      room >= 0 && waitMs[index] !== 0 ? -Math.max(1, checks[index]?.cost ?? 1) : room,
    );
    return { admitted: false, left, waitMs, chargedAt: {} };
  }
}
