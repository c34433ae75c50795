const SWEEP_PER_WRITE = 2;
const SWEEP_WHEN_FULL = 16;

export interface Entry {
  expiresAt: number;
  /** An estimate, on the high side, that includes the key and its place in the table. */
  readonly bytes: number;
  /** What the table has counted for it. */
  trackedBytes: number;
  /** A part of the table whose size is counted too. */
  readonly share?: { bytes: number };
}

/** Entries by key, with their size counted. Only expiry removes one, so no flood can push out a blocked key. */
export class Table<Value extends Entry> {
  readonly #entries = new Map<string, Value>();
  readonly #capBytes: number;
  #cursor: MapIterator<[string, Value]> | undefined;
  /** No entry expires before this, so there is nothing to sweep. */
  #sweepAt = Infinity;
  #earliestInSweep = Infinity;
  #bytes = 0;

  constructor(capBytes: number) {
    this.#capBytes = capBytes;
  }

  get isEmpty(): boolean {
    return this.#entries.size === 0;
  }

  get(key: string, now: number): Value | undefined {
    const entry = this.#entries.get(key);
    if (entry === undefined || entry.expiresAt > now) return entry;
    this.delete(key);
    return undefined;
  }

  save(key: string, entry: Value): void {
    if (entry.trackedBytes === 0) this.#entries.set(key, entry);
    this.#sweepAt = Math.min(this.#sweepAt, entry.expiresAt);
    this.#track(entry, entry.bytes);
  }

  keys(): Iterable<string> {
    return this.#entries.keys();
  }

  delete(key: string): void {
    const entry = this.#entries.get(key);
    if (entry) this.#track(entry, 0);
    this.#entries.delete(key);
  }

  /** Also clears a few expired entries: a steady sweep needs no timers and causes no pauses. */
  hasRoom(now: number): boolean {
    if (now >= this.#sweepAt) this.#sweep(now);
    return this.#bytes < this.#capBytes;
  }

  #track(entry: Value, bytes: number): void {
    const growth = bytes - entry.trackedBytes;
    this.#bytes += growth;
    if (entry.share) entry.share.bytes += growth;
    entry.trackedBytes = bytes;
  }

  #sweep(now: number): void {
    const steps = this.#bytes < this.#capBytes ? SWEEP_PER_WRITE : SWEEP_WHEN_FULL;
    this.#cursor ??= this.#entries.entries();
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
