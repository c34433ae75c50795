import { randomInt } from "node:crypto";
import type { Check, WindowMeter } from "../meter.ts";

const RESERVE_SHARE = 1 / 16;
const SKETCH_SHARE = 1 / 32;
const SEED = randomInt(2 ** 32);

interface Sketch {
  readonly generation: number;
  readonly cells: Uint8Array | Uint16Array | Uint32Array;
  latestHitAt: number;
}

/** What one meter has past the cap: some room of its own, then sketches. As in ../lua/{reserves,sketches}.lua. */
export class Reserve {
  /** Of the meter's tallies. */
  bytes = 0;
  readonly #capBytes: number;
  #sketches: Sketch[] = [];

  constructor(capBytes: number) {
    this.#capBytes = capBytes;
  }

  get hasRoom(): boolean {
    return this.bytes < this.#capBytes * RESERVE_SHARE;
  }

  /** What the sketches hold for a key, as pairs of time and hits. */
  logOf({ meter, key }: Check, now: number): number[] {
    if (this.#sketches.length === 0) return [];
    this.#sketches = this.#sketches.filter(({ latestHitAt }) => latestHitAt + meter.windowMs > now);
    return this.#sketches
      .toSorted((one, other) => one.latestHitAt - other.latestHitAt)
      .flatMap(({ cells, latestHitAt }) => {
        const hits = Math.min(...cellsOf(key, cells.length).map((at) => cells[at] as number));
        return hits > 0 ? [latestHitAt, hits] : [];
      });
  }

  /** A cell that other keys have raised past the new count is left as it is. */
  sketch({ meter, key, cost }: Check<WindowMeter>, now: number): void {
    const sketch = this.#current(meter, now);
    const { cells } = sketch;
    const places = cellsOf(key, cells.length);
    const count = Math.min(...places.map((at) => cells[at] as number)) + cost;
    const fullest = 2 ** (8 * cells.BYTES_PER_ELEMENT) - 1;
    for (const at of places) cells[at] = Math.min(fullest, Math.max(cells[at] as number, count));
    sketch.latestHitAt = Math.max(sketch.latestHitAt, now);
  }

  #current({ limit, windowMs }: WindowMeter, now: number): Sketch {
    const Cells = limit < 2 ** 8 ? Uint8Array : limit < 2 ** 16 ? Uint16Array : Uint32Array;
    const generation = Math.floor(now / windowMs);
    const found = this.#sketches.find(
      (each) => each.generation === generation && each.cells instanceof Cells,
    );
    if (found) return found;
    const cells = new Cells(Math.ceil((this.#capBytes * SKETCH_SHARE) / Cells.BYTES_PER_ELEMENT));
    const sketch = { generation, cells, latestHitAt: now };
    this.#sketches.push(sketch);
    return sketch;
  }
}

/** Two multiplicative hashes. Which cells a key has need not be secret, only evenly spread. */
function cellsOf(key: string, cells: number): number[] {
  let [one, other] = [SEED, ~SEED];
  for (let at = 0; at < key.length; at++) {
    one = Math.imul(one ^ (one >>> 15) ^ key.charCodeAt(at), 0x85ebca6b);
    other = Math.imul(other ^ (other >>> 13) ^ key.charCodeAt(at), 0xc2b2ae35);
  }
  return [one, other].map((hash) => Math.floor(((hash >>> 0) / 2 ** 32) * cells));
}
