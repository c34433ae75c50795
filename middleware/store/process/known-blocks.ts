import type { Check } from "../meter.ts";
import { Recent } from "../recent.ts";
import { type Entry, Table } from "./table.ts";

/** Without a subscription, Valkey is asked again about a blocked key after this long, so that a reset there holds here. */
export const RECHECK_MS = 1500;
/** With one, only a key deleted by hand goes unannounced. */
export const RECHECK_SUBSCRIBED_MS = 60_000;
const ANNOUNCED_BLOCKS = 5000;
const BLOCK_BYTES = 280;

/** When Valkey was asked. */
export interface Asked {
  readonly at: number;
  /** The unbroken subscription in which that was. */
  readonly epoch: number;
  /** How long the answer took, and so how much later than here a block may end in Valkey. */
  readonly latencyMs: number;
}

interface Block extends Entry {
  /** The limit that it reached. An API key that moves to a larger plan is no longer blocked. */
  readonly limit: number;
  readonly asked: Asked;
}

/** The keys that Valkey has said are blocked, so that this process can refuse them without asking again. */
export class KnownBlocks {
  readonly #confirmed: Table<Block>;
  /** Other replicas' blocks. They lengthen the wait of a refusal, and never cause one. */
  readonly #announced = new Recent<{ until: number; limit: number }>(ANNOUNCED_BLOCKS);
  readonly #clock: () => number;
  #isSubscribed = false;
  /** Goes up whenever a block may have been lifted in Valkey. */
  epoch = 0;

  constructor(capBytes: number, clock: () => number) {
    this.#confirmed = new Table(capBytes);
    this.#clock = clock;
  }

  get isEmpty(): boolean {
    return this.#confirmed.isEmpty;
  }

  /** Times run from when Valkey was asked, so that a key is never held longer here than there. */
  confirm({ meter, key }: Check, waitMs: number, asked: Asked): void {
    this.#confirmed.delete(key);
    if (waitMs <= 0 || !this.#confirmed.hasRoom(asked.at)) return;
    const block = {
      expiresAt: asked.at + waitMs,
      bytes: BLOCK_BYTES,
      trackedBytes: 0,
      limit: meter.limit,
      asked,
    };
    this.#confirmed.save(key, block);
  }

  forget(key: string): void {
    this.#confirmed.delete(key);
    this.#announced.delete(key);
  }

  /** Whether Valkey would surely refuse. If it cannot be asked, its last word holds however old it is. */
  blocks(check: Check, now: number, canAsk: boolean): boolean {
    const asked = this.#find(check, now)?.asked;
    if (!asked) return false;
    const trustedMs = this.#isSubscribed && asked.epoch === this.epoch ? RECHECK_SUBSCRIBED_MS : RECHECK_MS;
    return !canAsk || (check.cost <= 1 && now - asked.at < trustedMs);
  }

  /** Zero or less if no block is known. */
  waitFor(check: Check, now: number): number {
    const block = this.#find(check, now);
    const announced = this.#announced.get(check.key);
    const announcedUntil = announced && check.meter.limit <= announced.limit ? announced.until : 0;
    return Math.max(block ? block.expiresAt + block.asked.latencyMs : 0, announcedUntil) - now;
  }

  /** Starts afresh: whatever was confirmed or announced before may since have been lifted. */
  setSubscribed(isSubscribed: boolean): void {
    this.#isSubscribed = isSubscribed;
    this.#announced.clear();
    this.epoch += 1;
  }

  onBlockEvent(key: string, waitMs: number, limit: number): void {
    if (waitMs > 0) {
      this.#announced.set(key, { until: this.#clock() + waitMs, limit });
      return;
    }
    this.forget(key);
    // An answer that is still on its way may confirm the block again.
    this.epoch += 1;
  }

  #find({ meter, key }: Check, now: number): Block | undefined {
    const block = this.#confirmed.get(key, now);
    return block && meter.limit <= block.limit ? block : undefined;
  }
}
