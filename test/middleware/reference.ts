/** The reference that both stores are held to, and the stores themselves on a clock that a test moves. */
import { Redis } from "ioredis";
import { onTestFinished } from "vitest";
import { Batcher } from "../../middleware/store/batcher.ts";
import { FallbackStore } from "../../middleware/store/fallback.ts";
import { healthOf } from "../../middleware/store/health.ts";
import { longestWait } from "../../middleware/store/meter.ts";
import { MemoryStore } from "../../middleware/store/process/memory.ts";
import { Mirror } from "../../middleware/store/process/mirror.ts";
import { ValkeyStore } from "../../middleware/store/valkey.ts";

export const START = 1_800_000_000_000;
export const ROOMY = 2 ** 30;

/** Keeps every admitted hit, and counts. */
export class Model {
  hits = new Map();

  within({ meter, key }, now) {
    return (this.hits.get(key) ?? []).filter((time) => time > now - meter.windowMs);
  }

  room(check, now) {
    return Math.max(0, check.meter.limit - this.within(check, now).length);
  }

  wait(check, now) {
    const { meter, cost } = check;
    if (cost > meter.limit) return meter.windowMs;
    if (cost === 0) return 0;
    const blocking = this.within(check, now).at(cost - meter.limit - 1);
    return blocking === undefined ? 0 : blocking + meter.windowMs - now;
  }

  record(check, now) {
    this.hits.set(check.key, [...this.within(check, now), ...Array(check.cost).fill(now)]);
  }

  refund({ key, cost }, chargedAt) {
    const hits = this.hits.get(key) ?? [];
    if (hits.includes(chargedAt)) hits.splice(hits.indexOf(chargedAt), cost);
  }

  decide(checks, now) {
    const waits = checks.filter(({ meter }) => !meter.shadow).map((check) => this.wait(check, now));
    const wait = Math.max(0, ...waits);
    if (wait > 0) return { admitted: false, wait };
    const left = checks.map((check) => {
      const after = this.room(check, now) - check.cost;
      if (after >= 0) this.record(check, now);
      return after;
    });
    return { admitted: true, left };
  }
}

/** A verdict in the model's terms. */
export const summary = (checks, verdict) =>
  verdict.admitted
    ? { admitted: true, left: verdict.left }
    : { admitted: false, wait: longestWait(checks, verdict) };

export const STORES = {
  memory: (_, clock, capBytes) => new MemoryStore(capBytes, clock),
  Valkey(client, clock, capBytes) {
    const store = new ValkeyStore(client, { capBytes, clock });
    const batcher = new Batcher((batch) => store.decideAll(batch));
    return { decide: (checks) => batcher.decide(checks), settle: (...args) => store.settle(...args) };
  },
  "Valkey behind its mirror": (client, clock, capBytes) =>
    new FallbackStore(client, new ValkeyStore(client, { capBytes, clock }), new Mirror(capBytes, clock)),
};

export function connect(valkey) {
  const client = new Redis(valkey.url);
  healthOf(client).timeoutMs = 5000;
  onTestFinished(() => client.disconnect());
  return client;
}
