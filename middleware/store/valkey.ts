import type { Redis } from "ioredis";
import type { Check, Meter, Store, Verdict } from "./meter.ts";
import { DECIDE_SCRIPT, LEDGER_KEY } from "./script.ts";

/** Small enough that Valkey works on one call while this process prepares the next. */
const KEYS_PER_CALL = 32;
const COMMAND = "firsthopDecide1";

type ScriptedClient = Redis & {
  [COMMAND](keyCount: number, ...args: (string | string[])[]): Promise<number[]>;
};

interface Waiting {
  readonly checks: readonly Check[];
  resolve(verdict: Verdict): void;
  reject(error: unknown): void;
}

export interface ValkeyStoreOptions {
  readonly capBytes: number;
  /** Replaces Valkey's clock. */
  readonly clock?: (() => number) | undefined;
  /** Wraps each round trip. */
  readonly run?: <T>(command: () => Promise<T>) => Promise<T>;
  readonly onFull?: () => void;
}

/** Decides the requests of one event-loop turn together, in as few script calls as fit. */
export class ValkeyStore implements Store {
  readonly #client: ScriptedClient;
  readonly #options: ValkeyStoreOptions;
  #batch: Waiting[] = [];
  #keyCount = 0;

  constructor(client: Redis, options: ValkeyStoreOptions) {
    client.defineCommand(COMMAND, { lua: DECIDE_SCRIPT });
    this.#client = client as ScriptedClient;
    this.#options = options;
  }

  decide(checks: readonly Check[]): Promise<Verdict> {
    return new Promise((resolve, reject) => {
      if (this.#batch.push({ checks, resolve, reject }) === 1) setImmediate(this.#flush);
      this.#keyCount += checks.length;
      if (this.#keyCount >= KEYS_PER_CALL) this.#flush();
    });
  }

  readonly #flush = (): void => {
    const batch = this.#batch;
    if (batch.length === 0) return;
    this.#batch = [];
    this.#keyCount = 0;
    const send = () => this.#send(batch);
    (this.#options.run?.(send) ?? send()).then(
      (reply) => this.#answer(batch, reply),
      (error) => {
        for (const waiting of batch) waiting.reject(error);
      },
    );
  };

  #send(batch: readonly Waiting[]): Promise<number[]> {
    const keys = [LEDGER_KEY];
    const meters: Meter[] = [];
    const plan: number[] = [];
    for (const { checks } of batch) {
      plan.push(checks.length);
      for (const { meter, key } of checks) {
        keys.push(key);
        plan.push(meters.indexOf(meter) + 1 || meters.push(meter));
      }
    }
    const { clock, capBytes } = this.#options;
    const input = `[[${meters.map(encodeMeter)}],[${plan}]]`;
    return this.#client[COMMAND](keys.length, keys, String(clock?.() ?? ""), String(capBytes), input);
  }

  #answer(batch: readonly Waiting[], reply: readonly number[]): void {
    let at = 0;
    // A connection with `stringNumbers` set returns strings.
    const next = () => Number(reply[at++]);
    if (next() === 1) this.#options.onFull?.();
    for (const { checks, resolve } of batch) {
      const verdict = { admitted: next() === 1, left: [] as number[], waitMs: [] as number[] };
      for (let index = 0; index < checks.length; index++) {
        verdict.left.push(next());
        verdict.waitMs.push(next());
      }
      resolve(verdict);
    }
  }
}

const encodedMeters = new WeakMap<Meter, string>();

function encodeMeter(meter: Meter): string {
  let encoded = encodedMeters.get(meter);
  if (encoded === undefined) {
    const { kind, limit, windowMs, slotMs, shadow, firstLockMs, maxLockMs } = meter;
    // The ledger's resolution. Powers of two keep its entries few, however many windows there are.
    const grain = 2 ** Math.max(8, Math.floor(Math.log2(Math.max(windowMs, maxLockMs) / 4)));
    const lock = kind === "window" ? {} : { firstLockMs, maxLockMs };
    encoded = JSON.stringify({ kind, limit, windowMs, slotMs, shadow, grain, ...lock });
    encodedMeters.set(meter, encoded);
  }
  return encoded;
}
