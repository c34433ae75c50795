import {
  type Check,
  type Count,
  EXCEEDED,
  type Meter,
  type RuleStore,
  SHARED_BUDGETS,
  type Verdict,
} from "./meter.ts";
import { Recent } from "./recent.ts";
import { Tally } from "./tally.ts";
import { TallyTable } from "./tally-table.ts";

/** Without news, Valkey is asked again about a blocked key after this long, so that a reset there holds here. */
export const RECHECK_MS = 1500;
/** With news, only a key deleted by hand goes unannounced. */
export const RECHECK_WITH_NEWS_MS = 60_000;
const BLOCKS_HEARD = 5000;

/** When Valkey was asked about a batch. */
export interface Asked {
  readonly at: number;
  readonly epoch: number;
  readonly latencyMs: number;
}

/** Counts in this process: the whole store without Valkey, and with it a mirror that can take over. */
export class MemoryStore implements RuleStore {
  readonly #table: TallyTable;
  readonly #clock: () => number;
  /** Other replicas' blocks. They lengthen the wait of a refusal, and never cause one. */
  readonly #heard = new Recent<{ until: number; limit: number }>(BLOCKS_HEARD);
  #hasNews = false;
  /** Until these times some tally is a shared budget, or holds hits that Valkey never saw. */
  #sharedUntil = 0;
  #unsyncedUntil = 0;
  /** Until then some key may be known to be blocked. Zero spares a request both the clock and the table. */
  #blocksUntil = 0;
  /** Goes up whenever a block may have been lifted in Valkey. */
  epoch = 0;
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
      if (tally && admitted && meter.kind !== "lock") {
        tally.unsyncedUntil = tally.expiresAt;
        this.#unsyncedUntil = Math.max(this.#unsyncedUntil, tally.expiresAt);
        this.#blocksUntil = Math.max(this.#blocksUntil, tally.expiresAt);
      }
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

  count({ meter, key }: Check): Count {
    const now = this.#clock();
    const tally = this.#table.get(key, now);
    const waitMs = blockedFor(tally, meter, now);
    return { used: tally?.total ?? 0, waitMs };
  }

  keys(): Iterable<string> {
    return this.#table.keys();
  }

  forget(key: string): void {
    this.#table.delete(key);
    this.#heard.delete(key);
  }

  /** Starts afresh: whatever was confirmed or heard before may since have been lifted. */
  hearsNews(hasNews: boolean): void {
    this.#hasNews = hasNews;
    this.#heard.clear();
    this.epoch += 1;
  }

  hear(key: string, waitMs: number, limit: number): void {
    if (waitMs > 0) {
      this.#heard.set(key, { until: this.#clock() + waitMs, limit });
    } else {
      this.#heard.delete(key);
      this.epoch += 1;
    }
  }

  /** A refusal that needs no word from Valkey: one that it gave, or one earned during an outage. */
  knownRefusal(checks: readonly Check[], at?: number): Verdict | undefined {
    if (this.#blocksUntil === 0) return undefined;
    const now = at ?? this.#clock();
    if (now >= this.#blocksUntil) this.#blocksUntil = 0;
    for (const check of checks) if (this.#isSurelyBlocked(check, now)) return this.#refusal(checks, now);
    return undefined;
  }

  /** Whether hits from an outage, which Valkey knows nothing of, leave no room. */
  isBlockedByOutage(checks: readonly Check[], now: number): boolean {
    if (this.#unsyncedUntil <= now) return false;
    return checks.some(({ meter, key }) => {
      const tally = this.#table.get(key, now);
      return tally && tally.unsyncedUntil > now && !meter.shadow && blockedFor(tally, meter, now) > 0;
    });
  }

  /** Times run from when Valkey was asked, so that the mirror never holds a key longer than Valkey does. */
  mirror(checks: readonly Check[], verdict: Verdict, asked: Asked): void {
    const roomy = this.#table.hasRoom(asked.at);
    for (let index = 0; index < checks.length; index++) {
      const check = checks[index] as Check;
      const left = verdict.left[index] as number;
      const charged = verdict.admitted && left !== EXCEEDED ? this.#apply(check, asked.at, roomy) : undefined;
      if (charged && check.meter.kind === "window" && left > 0) charged.blockedUntil = 0;
      else this.#confirm(check, left, verdict.waitMs[index] as number, asked, roomy);
    }
  }

  #confirm({ meter, key }: Check, left: number, waitMs: number, asked: Asked, roomy: boolean): void {
    const blocks = left === EXCEEDED || meter.kind === "failure" || (meter.kind === "window" && left === 0);
    const tally = this.#table.get(key, asked.at) ?? (blocks && roomy ? new Tally() : undefined);
    if (!tally) return;
    const until = blocks ? asked.at + waitMs : 0;
    const keepsOwnLock = meter.kind !== "window" && tally.unsyncedUntil > asked.at;
    tally.blockedUntil = keepsOwnLock ? Math.max(tally.blockedUntil, until) : until;
    if (meter.kind !== "window" && left !== EXCEEDED && !keepsOwnLock) tally.total = left;
    this.#blocksUntil = Math.max(this.#blocksUntil, until);
    tally.blockedAtLimit = meter.limit;
    tally.confirmedAt = asked.at;
    tally.epoch = asked.epoch;
    tally.latencyMs = asked.latencyMs;
    tally.expiresAt = Math.max(tally.expiresAt, until);
    this.#table.save(key, tally);
  }

  #isSurelyBlocked({ meter, key }: Check, now: number): boolean {
    const tally = this.#table.get(key, now);
    if (!tally || meter.shadow) return false;
    if (tally.unsyncedUntil > now) return blockedFor(tally, meter, now) > 0;
    if (tally.blockedUntil <= now || meter.limit > tally.blockedAtLimit) return false;
    const trustedMs = this.#hasNews && tally.epoch === this.epoch ? RECHECK_WITH_NEWS_MS : RECHECK_MS;
    return now - tally.confirmedAt < trustedMs && blockedFor(tally, meter, now) > 0;
  }

  #refusal(checks: readonly Check[], now: number): Verdict {
    const left: number[] = [];
    const waitMs: number[] = [];
    for (const { meter, key } of checks) {
      const tally = this.#table.get(key, now);
      const blockedMs = blockedFor(tally, meter, now);
      const heard = this.#heard.get(key);
      const heardMs = heard && meter.limit <= heard.limit ? heard.until - now : 0;
      const wait = Math.max(blockedMs > 0 ? blockedMs + (tally?.latencyMs ?? 0) : 0, heardMs);
      left.push(wait > 0 ? EXCEEDED : meter.limit - (tally?.total ?? 0));
      waitMs.push(wait);
    }
    return { admitted: false, left, waitMs };
  }

  /** A key with no tally of its own may have been counted in a shared budget. */
  #find(check: Check, now: number): Tally | undefined {
    const own = this.#table.get(check.key, now);
    return own ?? (check.meter.kind === "window" ? this.#sharedBudget(check, now) : undefined);
  }

  #sharedBudget(check: Check, now: number): Tally | undefined {
    return this.#sharedUntil > now ? this.#table.get(sharedKey(check), now) : undefined;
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
    const shared = own ? undefined : this.#sharedBudget(check, now);
    const tally = own ?? (shares ? shared : shared?.copy()) ?? new Tally();
    // A mirror records hits that it would itself have refused, and must still stay bounded.
    tally.prune(check.meter, now, check.meter.limit);
    tally.add(check.meter, now, roomy || shares);
    this.#table.save(shares ? sharedKey(check) : check.key, tally);
    if (shares) {
      this.#sharedUntil = Math.max(this.#sharedUntil, tally.expiresAt);
      this.onFull();
    }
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
