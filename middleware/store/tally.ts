import { type Meter, PREPAID_ENTRIES } from "./meter.ts";

/** The object, its key, its place in the map and an array's spare capacity. */
const FIXED_BYTES = 400;
const ENTRY_BYTES = 24;

/** What a process knows about one key. The window arithmetic is the same as in script.ts. */
export class Tally {
  /** Pairs of time and count, oldest first. */
  #log: number[] = [];
  /** Hits in the log or, for a lock, consecutive failures. */
  total = 0;
  expiresAt = 0;
  /** The end of a lock, or of a refusal that Valkey announced. */
  blockedUntil = 0;
  /** The limit that Valkey refused under. An API key that moves to a larger plan is no longer blocked. */
  blockedAtLimit = 0;
  /** When Valkey last answered for this key. */
  confirmedAt = 0;
  /** The stretch of unbroken news in which it did. */
  epoch = 0;
  /** How long that answer took, and so how much later than `blockedUntil` Valkey's own block may end. */
  latencyMs = 0;
  /** Until then the tally holds hits that Valkey never saw. */
  unsyncedUntil = 0;
  /** What the table has counted against its cap for this tally. */
  bookedBytes = 0;

  get bytes(): number {
    return FIXED_BYTES + ENTRY_BYTES * Math.max(this.#log.length / 2, PREPAID_ENTRIES);
  }

  /** Zero or less if there is room now. */
  blockedFor(meter: Meter, now: number): number {
    if (meter.kind !== "window") return this.blockedUntil - now;
    const announced = meter.limit > this.blockedAtLimit ? 0 : this.blockedUntil - now;
    this.prune(meter, now, Infinity);
    return this.total < meter.limit ? announced : Math.max(announced, this.nextRoomIn(meter, now));
  }

  nextRoomIn(meter: Meter, now: number): number {
    let held = this.total;
    for (let at = 0; at < this.#log.length; at += 2) {
      held -= this.#at(at + 1);
      if (held < meter.limit) return this.#at(at) + meter.windowMs - now;
    }
    return 0;
  }

  /** Drops hits that have left the window, and those older than the latest `keep`. */
  prune(meter: Meter, now: number, keep: number): void {
    let end = 0;
    for (; end < this.#log.length; end += 2) {
      const count = this.#at(end + 1);
      if (this.#at(end) + meter.windowMs > now && this.total - count < keep) break;
      this.total -= count;
    }
    if (end === 0) return;
    // An array keeps its capacity when spliced, so one that has shrunk much is copied.
    if (end > 8 || this.#log.length < 32) this.#log = this.#log.slice(end);
    else this.#log.splice(0, end);
  }

  /** A hit that gets no entry of its own joins the last one and makes it younger, which never over-admits. */
  add(meter: Meter, now: number, mayGrow: boolean): void {
    const last = this.#log.length - 2;
    const time = last < 0 ? now : Math.max(now, this.#at(last));
    const sameSlot = last >= 0 && Math.floor(time / meter.slotMs) * meter.slotMs <= this.#at(last);
    const cramped = !mayGrow && this.#log.length / 2 >= PREPAID_ENTRIES && this.bytes >= this.bookedBytes;
    if (last < 0) this.#log = [time, 1];
    else if (sameSlot || cramped) {
      this.#log[last] = time;
      this.#log[last + 1] = this.#at(last + 1) + 1;
    } else this.#log.push(time, 1);
    this.total += 1;
    this.expiresAt = time + meter.windowMs;
  }

  copy(): Tally {
    const copy = new Tally();
    copy.#log = this.#log.slice();
    copy.total = this.total;
    copy.expiresAt = this.expiresAt;
    return copy;
  }

  #at(index: number): number {
    return this.#log[index] as number;
  }
}
