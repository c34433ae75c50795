import type { Tally } from "./tally.ts";

const SWEEP_PER_WRITE = 2;
const SWEEP_WHEN_FULL = 16;

/** Tallies by key, with their size counted. Only expiry removes one, so no flood can push out a blocked key. */
export class TallyTable {
  readonly #tallies = new Map<string, Tally>();
  readonly #capBytes: number;
  #cursor = this.#tallies.entries();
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
    if (tally.bookedBytes === 0) this.#tallies.set(key, tally);
    this.#bytes += tally.bytes - tally.bookedBytes;
    tally.bookedBytes = tally.bytes;
  }

  delete(key: string): void {
    this.#bytes -= this.#tallies.get(key)?.bookedBytes ?? 0;
    this.#tallies.delete(key);
  }

  /** Also clears a few expired tallies: a steady sweep needs no timers and causes no pauses. */
  hasRoom(now: number): boolean {
    const steps = this.#bytes < this.#capBytes ? SWEEP_PER_WRITE : SWEEP_WHEN_FULL;
    for (let step = 0; step < steps; step++) {
      const next = this.#cursor.next();
      if (next.done) {
        this.#cursor = this.#tallies.entries();
        break;
      }
      if (next.value[1].expiresAt <= now) this.delete(next.value[0]);
    }
    return this.#bytes < this.#capBytes;
  }
}
