import type { Check, WindowMeter } from "../meter.ts";
import type { Reserve } from "./reserve.ts";
import { TALLY_BYTES, type Tally } from "./tally.ts";

const ENTRY_BYTES = 32;
/** Every key is charged for this many entries, so it may have them even past the cap. */
const PREPAID_ENTRIES = 4;
/** Hits beyond the limit count again if later ones are refunded. */
const SPARE_ENTRIES = 16;

export class WindowTally implements Tally<WindowMeter> {
  readonly share: Reserve;
  expiresAt = 0;
  trackedBytes = 0;
  unsharedUntil = 0;
  used = 0;
  /** Pairs of time and hits, oldest first. Those before `#first` have aged out. */
  #log: number[];
  #first = 0;

  constructor(share: Reserve, log: number[] = []) {
    this.share = share;
    this.#log = log;
    for (let at = 1; at < log.length; at += 2) this.used += this.#at(at);
  }

  get bytes(): number {
    return TALLY_BYTES + ENTRY_BYTES * Math.max(this.#entries, PREPAID_ENTRIES);
  }

  room({ limit, windowMs }: WindowMeter, now: number): number {
    while (this.#entries > 0 && this.#at(this.#first) + windowMs <= now) this.#dropOldest();
    return Math.max(0, limit - this.used);
  }

  wait({ limit, windowMs }: WindowMeter, cost: number, now: number): number {
    if (cost > limit) return windowMs;
    let held = this.used;
    for (let at = this.#first; at < this.#log.length; at += 2) {
      held -= this.#at(at + 1);
      if (held + cost <= limit) return this.#at(at) + windowMs - now;
    }
    return 0;
  }

  /** A hit that gets no entry of its own joins the last one and makes it younger, which never over-admits. */
  charge(
    { meter: { limit, windowMs, slotMs }, cost }: Check<WindowMeter>,
    now: number,
    mayGrow: boolean,
  ): void {
    // A mirror records hits that it would itself have refused, and must still stay bounded.
    while (this.#entries > limit + SPARE_ENTRIES) this.#dropOldest();
    const last = this.#log.length - 2;
    const time = this.#entries === 0 ? now : Math.max(now, this.#at(last));
    const isCramped = !mayGrow && this.#entries >= PREPAID_ENTRIES && this.bytes >= this.trackedBytes;
    if (this.#entries === 0) {
      this.#log = [time, cost];
      this.#first = 0;
    } else if (isCramped || time - (time % slotMs) <= this.#at(last)) {
      this.#log[last] = time;
      this.#log[last + 1] = this.#at(last + 1) + cost;
    } else this.#log.push(time, cost);
    this.used += cost;
    this.expiresAt = time + windowMs;
  }

  refund({ meter: { slotMs }, cost }: Check<WindowMeter>, chargedAt: number): void {
    let at = this.#log.length;
    while (at > this.#first && this.#at(at - 2) >= chargedAt) at -= 2;
    if (at === this.#log.length || this.#at(at) >= chargedAt - (chargedAt % slotMs) + slotMs) return;
    const kept = Math.max(0, this.#at(at + 1) - cost);
    this.used -= this.#at(at + 1) - kept;
    if (kept > 0) this.#log[at + 1] = kept;
    else this.#log.splice(at, 2);
  }

  get #entries(): number {
    return (this.#log.length - this.#first) / 2;
  }

  /** The array is copied only now and then, so that a hit's work does not grow with the limit. */
  #dropOldest(): void {
    this.used -= this.#at(this.#first + 1);
    this.#first += 2;
    if (this.#first * 4 < this.#log.length) return;
    this.#log = this.#log.slice(this.#first);
    this.#first = 0;
  }

  #at(index: number): number {
    return this.#log[index] as number;
  }
}
