import { type Check, SLOT_WAIT_MS, type SlotMeter } from "../meter.ts";
import type { Reserve } from "./reserve.ts";
import { TALLY_BYTES, type Tally } from "./tally.ts";

/** This process's own holders. They need no lease, as they end with it. */
export class SlotTally implements Tally<SlotMeter> {
  readonly share: Reserve;
  readonly bytes = TALLY_BYTES;
  expiresAt = 0;
  trackedBytes = 0;
  unsharedUntil = 0;
  readonly #holders = new Set<string | undefined>();

  constructor(share: Reserve) {
    this.share = share;
  }

  get used(): number {
    return this.#holders.size;
  }

  room({ limit }: SlotMeter): number {
    return Math.max(0, limit - this.used);
  }

  wait(): number {
    return SLOT_WAIT_MS;
  }

  charge({ holder }: Check): void {
    this.#holders.add(holder);
    this.expiresAt = Infinity;
  }

  refund({ holder }: Check): void {
    this.#holders.delete(holder);
    if (this.used === 0) this.expiresAt = 0;
  }
}
