import type { Tally } from "./tally.ts";

const SWEEP_PER_WRITE = 2;
const SWEEP_WHEN_FULL = 16;

/** Tallies by key, with their size counted. Only expiry removes one, so no flood can push out a blocked key. */
export class TallyTable {
  readonly #tallies = new Map<string, Tally>();
  readonly #capBytes: number;
  #cursor: MapIterator<[string, Tally]> | undefined;
  /** No tally expires before this, so there is nothing to sweep. */
  #sweepAt = Infinity;
  #earliestInSweep = Infinity;
  #bytes = 0;

  constructor(capBytes: number) {
    this.#capBytes = capBytes;
  }

  get(key: string, now: number): Tally | undefined {
    const tally = this.#tallies.get(key);
    if (tally === undefined || tally.expiresAt > now) return tally;
    this.delete(key);
    return undefined;
  }

  save(key: string, tally: Tally): void {
    const { bytes, bookedBytes } = tally;
    if (bookedBytes === 0) {
      this.#tallies.set(key, tally);
      this.#sweepAt = Math.min(this.#sweepAt, tally.expiresAt);
    }
    this.#bytes += bytes - bookedBytes;
    tally.bookedBytes = bytes;
  }

  keys(): Iterable<string> {
    return this.#tallies.keys();
  }

  delete(key: string): void {
    this.#bytes -= this.#tallies.get(key)?.bookedBytes ?? 0;
    this.#tallies.delete(key);
  }

  /** Also clears a few expired tallies: a steady sweep needs no timers and causes no pauses. */
  hasRoom(now: number): boolean {
    if (now >= this.#sweepAt) this.#sweep(now);
    return this.#bytes < this.#capBytes;
  }

  #sweep(now: number): void {
    const steps = this.#bytes < this.#capBytes ? SWEEP_PER_WRITE : SWEEP_WHEN_FULL;
    this.#cursor ??= this.#tallies.entries();
    for (let step = 0; step < steps; step++) {
      const next = this.#cursor.next();
      if (next.done) {
        this.#cursor = undefined;
        this.#sweepAt = this.#earliestInSweep;
        this.#earliestInSweep = Infinity;
        return;
      }
      const { expiresAt } = next.value[1];
      if (expiresAt <= now) this.delete(next.value[0]);
      else this.#earliestInSweep = Math.min(this.#earliestInSweep, expiresAt);
    }
  }
}
