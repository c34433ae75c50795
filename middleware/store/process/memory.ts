import {
  asDifference,
  type Change,
  type ChargedAt,
  type Check,
  type Count,
  type LockMeter,
  type RuleStore,
  type Verdict,
} from "../meter.ts";
import { LockTally } from "./lock-tally.ts";
import { Reserve } from "./reserve.ts";
import { SlotTally } from "./slot-tally.ts";
import { Table } from "./table.ts";
import type { Tally } from "./tally.ts";
import { WindowTally } from "./window-tally.ts";

/** Counts in this process: the whole store without Valkey, and with it what a mirror falls back on. */
export class MemoryStore implements RuleStore {
  readonly #table: Table<Tally>;
  readonly #reserves = new Map<string, Reserve>();
  readonly #capBytes: number;
  readonly #clock: () => number;
  /** Until then some tally holds what Valkey never saw. */
  unsharedUntil = 0;
  onFull: () => void = () => {};

  constructor(capBytes: number, clock: () => number) {
    this.#table = new Table(capBytes);
    this.#capBytes = capBytes;
    this.#clock = clock;
  }

  decide(checks: readonly Check[]): Verdict {
    const now = this.#clock();
    const tallies = checks.map((check) => this.#find(check, now));
    const verdict = judge(checks, tallies, now);
    if (!verdict.admitted) return verdict;
    checks.forEach((check, index) => {
      const { meter, cost } = check;
      const tally = tallies[index] as Tally;
      if ((verdict.left[index] as number) < 0) return;
      this.#charge(check, tally, now);
      if (meter.kind === "window") this.#markUnshared(tally);
      verdict.left[index] = (verdict.left[index] as number) - cost;
      verdict.waitMs[index] = tally.wait(meter, 0, now);
    });
    return verdict;
  }

  /** The verdict, with nothing charged. */
  peek(checks: readonly Check[], now = this.#clock()): Verdict {
    const tallies = checks.map((check) => this.#find(check, now));
    return judge(checks, tallies, now);
  }

  knownRefusal(checks: readonly Check[]): Verdict | undefined {
    const verdict = this.peek(checks);
    return verdict.admitted ? undefined : verdict;
  }

  settle(changes: readonly Change[], { process: chargedAt = 0 }: ChargedAt): void {
    const now = this.#clock();
    for (const { kind, check } of changes.map(asDifference)) {
      if (kind === "success" || kind === "failure")
        this.setFailures(check, kind === "success" ? 0 : undefined, now);
      else if (kind === "refund") this.#refund(check, chargedAt, now);
      else this.record(check, now, kind === "charge");
    }
  }

  /** Charges a check whether or not it fits here. */
  record(check: Check, now: number, isUnshared = false): void {
    const tally = this.#find(check, now);
    tally.room(check.meter, now);
    this.#charge(check, tally, now);
    if (isUnshared) this.#markUnshared(tally);
  }

  /** Takes Valkey's count of failures or, given none, counts one more that Valkey never saw. */
  setFailures(check: Check<LockMeter>, count: number | undefined, now: number): void {
    const { meter, key } = check;
    const tally = this.#find(check, now) as LockTally;
    tally.room(meter, now);
    if (tally.used === 0 && (count === 0 || !this.#hasRoom(tally, now))) return;
    const isUnshared = count === undefined || (count > 0 && tally.unsharedUntil > now);
    tally.setFailures(meter, isUnshared ? Math.max(tally.used + 1, count ?? 0) : count, now);
    tally.unsharedUntil = 0;
    if (isUnshared) this.#markUnshared(tally);
    this.#table.save(key, tally);
  }

  hasUnshared({ key }: Check, now: number): boolean {
    return (this.#table.get(key, now)?.unsharedUntil ?? 0) > now;
  }

  count({ meter, key }: Check): Count {
    const now = this.#clock();
    const tally = this.#table.get(key, now);
    const isBlocked = tally && tally.room(meter, now) < 1;
    return { used: tally?.used ?? 0, waitMs: isBlocked ? tally.wait(meter, 1, now) : 0 };
  }

  keys(): Iterable<string> {
    return this.#table.keys();
  }

  forget(key: string): void {
    this.#table.delete(key);
  }

  /** A key that has no tally gets one that is not yet in the table, with what the sketches hold for it. */
  #find(check: Check, now: number): Tally {
    const { meter, key } = check;
    const own = this.#table.get(key, now);
    if (own) return own;
    const reserve = this.#reserves.get(meter.prefix) ?? this.#newReserve(meter.prefix);
    if (meter.kind === "window") return new WindowTally(reserve, reserve.logOf(check, now));
    return meter.kind === "lock" ? new LockTally(reserve) : new SlotTally(reserve);
  }

  #refund(check: Check, chargedAt: number, now: number): void {
    const tally = this.#table.get(check.key, now);
    tally?.refund(check, chargedAt);
    if (tally) this.#table.save(check.key, tally);
  }

  #newReserve(prefix: string): Reserve {
    const reserve = new Reserve(this.#capBytes);
    this.#reserves.set(prefix, reserve);
    return reserve;
  }

  #hasRoom(tally: Tally, now: number): boolean {
    return this.#table.hasRoom(now) || tally.share.hasRoom;
  }

  /** Pending attempts and slots need no room: there are no more of them than things being done. */
  #charge(check: Check, tally: Tally, now: number): void {
    const { meter, key, cost } = check;
    if (cost === 0) return;
    const hasRoom = this.#hasRoom(tally, now);
    tally.charge(check, now, hasRoom);
    if (hasRoom || tally.trackedBytes > 0 || meter.kind !== "window") {
      this.#table.save(key, tally);
    } else {
      tally.share.sketch({ meter, key, cost }, now);
      this.onFull();
    }
  }

  #markUnshared(tally: Tally): void {
    tally.unsharedUntil = tally.expiresAt;
    this.unsharedUntil = Math.max(this.unsharedUntil, tally.expiresAt);
  }
}

function judge(checks: readonly Check[], tallies: readonly Tally[], now: number) {
  const verdict = {
    admitted: true,
    left: [] as number[],
    waitMs: [] as number[],
    chargedAt: { process: now },
  };
  checks.forEach(({ meter, cost }, index) => {
    const tally = tallies[index] as Tally;
    const room = tally.room(meter, now);
    if (room < cost && !meter.shadow) verdict.admitted = false;
    verdict.left.push(room < cost ? room - cost : room);
    verdict.waitMs.push(tally.wait(meter, cost, now));
  });
  return verdict;
}
