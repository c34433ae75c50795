/** What Valkey has yet to be told of budgets and long windows: what an outage spent, and how each hold was settled. */
import { randomUUID } from "node:crypto";
import { KEYS_PER_CALL } from "./batcher.ts";
import type { StoreHealth } from "./health.ts";
import { type Check, chargedOf, type Meter, type Total, type Verdict } from "./meter.ts";
import type { ValkeyStore } from "./valkey.ts";

/** A shorter window of a rule forgets an outage soon enough, and a flood of its keys would crowd out the others. */
const LONG_WINDOW_MS = 3_600_000;
const GROUPS_PER_WINDOW = 100;
const MOST_PENDING = 20_000;

interface Pending {
  readonly change: Total;
  /** When it was spent or, if Valkey has the charge, settled. */
  readonly at: number;
}

const isWrittenBack = ({ kind, rule, windowMs }: Meter) =>
  kind === "window" && (windowMs >= LONG_WINDOW_MS || rule.startsWith("budgets."));
const idOf = ({ key, receipt }: Check) => `${key}.${receipt?.id}`;

export class WriteBack {
  readonly #pending = new Map<string, Pending>();
  readonly #valkey: ValkeyStore;
  readonly #health: StoreHealth;
  readonly #now: () => number;
  #sending = Promise.resolve();

  constructor(valkey: ValkeyStore, health: StoreHealth, now: () => number) {
    this.#valkey = valkey;
    this.#health = health;
    this.#now = now;
  }

  /** For a decision that Valkey was never asked about. */
  addUnsent(checks: readonly Check[], verdict: Verdict): void {
    const at = verdict.chargedAt.process ?? this.#now();
    for (const check of chargedOf(checks, verdict)) {
      if (check.receipt?.isOpen)
        this.set({ kind: "total", check, total: check.cost, isConfirmed: false }, at);
      else this.addHits(check, check.cost, at);
    }
  }

  /** For one that Valkey may have made too, and differently. Without a receipt, a hit is taken to have arrived. */
  addUncertain(checks: readonly Check[], verdict: Verdict): void {
    const charged = chargedOf(checks, verdict);
    for (const check of checks.filter(({ receipt }) => receipt)) {
      const total = charged.includes(check) ? check.cost : 0;
      this.set({ kind: "total", check, total, isConfirmed: false }, this.#now());
    }
    void this.flush();
  }

  /** Hits of about the same time are sent as one. Below zero, they are given back. */
  addHits(check: Check, hits: number, at: number): void {
    if (!isWrittenBack(check.meter)) return;
    const group = `${check.key} ${Math.floor((at * GROUPS_PER_WINDOW) / check.meter.windowMs)}`;
    const earlier = this.#pending.get(group);
    const total = (earlier?.change.total ?? 0) + hits;
    if (total <= 0) return void this.#pending.delete(group);
    const receipt = earlier?.change.check.receipt ?? { id: randomUUID(), isOpen: false };
    const change = { kind: "total", check: { ...check, receipt }, total, isConfirmed: false } as const;
    this.set(change, Math.max(at, earlier?.at ?? 0), group);
  }

  set(change: Total, at: number, id = idOf(change.check)): void {
    if (this.#pending.size < MOST_PENDING || this.#pending.has(id)) this.#pending.set(id, { change, at });
  }

  /** Sends all that is pending, if Valkey is up. Never rejects. */
  flush(): Promise<void> {
    this.#sending = this.#sending.then(() => this.#send());
    return this.#sending;
  }

  async #send(): Promise<void> {
    while (this.#health.isUp && this.#pending.size > 0) {
      const now = this.#now();
      const batch = this.#take().filter(({ change, at }) => now - at < change.check.meter.windowMs);
      const changes = batch.map(({ change, at }) => ({ ...change, ageMs: Math.max(0, now - at) }));
      try {
        await this.#valkey.settle(changes, {});
      } catch {
        // A hold that was settled meanwhile has a later total.
        for (const { change, at } of batch) if (!this.#pending.has(idOf(change.check))) this.set(change, at);
        return;
      }
    }
  }

  #take(): Pending[] {
    const batch: Pending[] = [];
    for (const [id, pending] of this.#pending) {
      this.#pending.delete(id);
      if (batch.push(pending) === KEYS_PER_CALL) break;
    }
    return batch;
  }
}
