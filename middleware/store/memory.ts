import { type Check, EXCEEDED, type Meter, SHARED_BUDGETS, type Store, type Verdict } from "./meter.ts";
import { Tally } from "./tally.ts";
import { TallyTable } from "./tally-table.ts";

/** Valkey is asked again about a blocked key after this long, so that a reset there lifts the block here. */
export const RECHECK_MS = 1500;

/** Counts in this process: the whole store without Valkey, and with it a mirror that can take over. */
export class MemoryStore implements Store {
  readonly #table: TallyTable;
  readonly #clock: () => number;
  onFull: () => void = () => {};

  constructor(capBytes: number, clock: () => number) {
    this.#table = new TallyTable(capBytes);
    this.#clock = clock;
  }

  decide(checks: readonly Check[]): Verdict {
    const now = this.#clock();
    const roomy = this.#table.hasRoom(now);
    const tallies = checks.map((check) => this.#find(check, now));
    const waitMs = checks.map(({ meter }, index) => blockedFor(tallies[index], meter, now));
    const admitted = checks.every(({ meter }, index) => meter.shadow || waitMs[index] === 0);
    const left = checks.map((check, index) => {
      if (waitMs[index] !== 0) return EXCEEDED;
      const { meter } = check;
      const tally = admitted ? this.#apply(check, now, roomy) : tallies[index];
      if (tally && admitted && meter.kind !== "lock") tally.unsyncedUntil = tally.expiresAt;
      if (meter.kind === "failure") waitMs[index] = Math.max(0, (tally?.blockedUntil ?? 0) - now);
      if (meter.kind !== "window") return tally?.total ?? 0;
      waitMs[index] = tally?.nextRoomIn(meter, now) ?? 0;
      return meter.limit - (tally?.total ?? 0);
    });
    return { admitted, left, waitMs };
  }

  /** How many more times the checks would pass and, if none, the wait. Charges nothing. */
  peek(checks: readonly Check[]): { room: number; waitMs: number } {
    const now = this.#clock();
    let room = Infinity;
    let waitMs = 0;
    for (const check of checks) {
      const tally = this.#find(check, now);
      waitMs = Math.max(waitMs, blockedFor(tally, check.meter, now));
      room = Math.min(room, Math.max(0, check.meter.limit - (tally?.total ?? 0)));
    }
    return { room, waitMs };
  }

  /** A refusal that needs no word from Valkey: one it gave moments ago, or one earned during an outage. */
  recall(checks: readonly Check[], now: number): Verdict | undefined {
    if (!checks.some((check) => this.#isSurelyBlocked(check, now))) return undefined;
    const left: number[] = [];
    const waitMs: number[] = [];
    for (const { meter, key } of checks) {
      const tally = this.#table.get(key, now);
      const blockedMs = blockedFor(tally, meter, now);
      left.push(blockedMs > 0 ? EXCEEDED : meter.limit - (tally?.total ?? 0));
      waitMs.push(blockedMs > 0 ? blockedMs + (tally?.latencyMs ?? 0) : 0);
    }
    return { admitted: false, left, waitMs };
  }

  /** Whether hits from an outage, which Valkey knows nothing of, leave no room. */
  isBlockedByOutage({ meter, key }: Check, now: number): boolean {
    const tally = this.#table.get(key, now);
    return (
      tally !== undefined && tally.unsyncedUntil > now && !meter.shadow && blockedFor(tally, meter, now) > 0
    );
  }

  /** Times run from when Valkey was asked, so that the mirror never holds a key longer than Valkey does. */
  mirror(checks: readonly Check[], verdict: Verdict, askedAt: number): void {
    const latencyMs = Math.max(0, this.#clock() - askedAt);
    const roomy = this.#table.hasRoom(askedAt);
    checks.forEach((check, index) => {
      const { meter, key } = check;
      const left = verdict.left[index] as number;
      if (verdict.admitted && left !== EXCEEDED) this.#apply(check, askedAt, roomy);
      const blocks = left === EXCEEDED || meter.kind === "failure" || (meter.kind === "window" && left === 0);
      const tally = this.#table.get(key, askedAt) ?? (blocks && roomy ? new Tally() : undefined);
      if (!tally) return;

      const until = blocks ? askedAt + (verdict.waitMs[index] as number) : 0;
      const keepsOwnLock = meter.kind !== "window" && tally.unsyncedUntil > askedAt;
      tally.blockedUntil = keepsOwnLock ? Math.max(tally.blockedUntil, until) : until;
      if (meter.kind !== "window" && left !== EXCEEDED && !keepsOwnLock) tally.total = left;
      tally.blockedAtLimit = meter.limit;
      tally.confirmedAt = askedAt;
      tally.latencyMs = latencyMs;
      tally.expiresAt = Math.max(tally.expiresAt, until);
      this.#table.save(key, tally);
    });
  }

  #isSurelyBlocked({ meter, key }: Check, now: number): boolean {
    const tally = this.#table.get(key, now);
    if (!tally || meter.shadow) return false;
    const isFresh = now - tally.confirmedAt < RECHECK_MS && meter.limit <= tally.blockedAtLimit;
    const announced = isFresh && tally.blockedUntil > now;
    return (announced || tally.unsyncedUntil > now) && blockedFor(tally, meter, now) > 0;
  }

  /** A key with no tally of its own may have been counted in a shared budget. */
  #find(check: Check, now: number): Tally | undefined {
    const own = this.#table.get(check.key, now);
    return own ?? (check.meter.kind === "window" ? this.#table.get(sharedKey(check), now) : undefined);
  }

  #apply(check: Check, now: number, roomy: boolean): Tally | undefined {
    if (check.meter.kind === "window") return this.#hit(check, now, roomy);
    if (check.meter.kind === "failure") return this.#fail(check, now, roomy);
    if (check.meter.kind === "success") this.#table.delete(check.key);
    return this.#table.get(check.key, now);
  }

  #hit(check: Check, now: number, roomy: boolean): Tally {
    const own = this.#table.get(check.key, now);
    const shares = !own && !roomy;
    const shared = own ? undefined : this.#table.get(sharedKey(check), now);
    const tally = own ?? (shares ? shared : shared?.copy()) ?? new Tally();
    // A mirror records hits that it would itself have refused, and must still stay bounded.
    tally.prune(check.meter, now, check.meter.limit);
    tally.add(check.meter, now, roomy || shares);
    this.#table.save(shares ? sharedKey(check) : check.key, tally);
    if (shares) this.onFull();
    return tally;
  }

  #fail({ meter, key }: Check, now: number, roomy: boolean): Tally | undefined {
    const tally = this.#table.get(key, now) ?? (roomy ? new Tally() : undefined);
    if (!tally) return undefined;
    tally.total += 1;
    const excess = tally.total - meter.limit;
    tally.blockedUntil = now + (excess < 0 ? 0 : Math.min(meter.maxLockMs, meter.firstLockMs * 2 ** excess));
    tally.expiresAt = tally.blockedUntil + meter.windowMs;
    this.#table.save(key, tally);
    return tally;
  }
}

function blockedFor(tally: Tally | undefined, meter: Meter, now: number): number {
  if (!tally || meter.kind === "failure" || meter.kind === "success") return 0;
  return Math.max(0, tally.blockedFor(meter, now));
}

/** FNV-1a. Which budget a key shares need not be secret, only stable. */
function sharedKey({ meter, key }: Check): string {
  let hash = 0x811c9dc5;
  for (let at = meter.prefix.length; at < key.length; at++)
    hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  return `${meter.prefix}~${(hash >>> 8) % SHARED_BUDGETS}`;
}
