import { KEYS_PER_CALL } from "./batcher.ts";
import { type Check, chargedOf, LEASE_MS, type RuleStore, type Verdict } from "./meter.ts";

/** Two renewals in a row may fail before a lease ends. */
const RENEW_EVERY_MS = LEASE_MS / 3;

/** Renews the slots that this process holds, for as long as it holds them. */
export class Leases {
  readonly #store: RuleStore;
  readonly #held = new Set<Check>();
  #timer: NodeJS.Timeout | undefined;

  constructor(store: RuleStore) {
    this.#store = store;
  }

  /** Gives the function that releases this decision's slots, if it took any. Only its first call counts. */
  keep(checks: readonly Check[], verdict: Verdict): (() => Promise<void>) | undefined {
    if (!checks.some(isSlot)) return undefined;
    const slots = chargedOf(checks, verdict).filter(isSlot);
    if (slots.length === 0) return undefined;
    for (const slot of slots) this.#held.add(slot);
    this.#timer ??= setInterval(this.renew, RENEW_EVERY_MS).unref();
    return () => this.#release(slots);
  }

  readonly renew = (): void => void this.#send("renewal", [...this.#held]);

  close(): Promise<void> {
    return this.#release([...this.#held]);
  }

  #release(slots: readonly Check[]): Promise<void> {
    const held = slots.filter((slot) => this.#held.delete(slot));
    if (this.#held.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
    return this.#send("refund", held);
  }

  async #send(kind: "renewal" | "refund", slots: Check[]): Promise<void> {
    const calls = [];
    while (slots.length > 0) {
      const changes = slots.splice(0, KEYS_PER_CALL).map((check) => ({ kind, check }));
      calls.push(this.#store.settle(changes, {}));
    }
    await Promise.all(calls);
  }
}

function isSlot({ holder }: Check): boolean {
  return holder !== undefined;
}
