import type { Check, Store, Verdict } from "./meter.ts";

/** Small enough that Valkey works on one call while this process prepares the next. */
const REQUESTS_PER_CALL = 32;
/** Keeps one call short, and within what Lua can pass to a command. */
export const KEYS_PER_CALL = 128;

export type Batch = readonly (readonly Check[])[];

/** Gathers the requests of one event-loop turn, so that they are decided in as few calls as fit. */
export class Batcher implements Store {
  readonly #decideAll: (batch: Batch) => Promise<readonly Verdict[]>;
  #batch: (readonly Check[])[] = [];
  #resolvers: ((verdict: Verdict | Promise<Verdict>) => void)[] = [];
  #keyCount = 0;
  #callsInFlight = 0;
  #lastSize = 0;

  constructor(decideAll: (batch: Batch) => Promise<readonly Verdict[]>) {
    this.#decideAll = decideAll;
  }

  decide(checks: readonly Check[]): Promise<Verdict> {
    const verdict = new Promise(this.#enlist);
    const size = this.#batch.push(checks);
    this.#keyCount += checks.length;
    if (size >= REQUESTS_PER_CALL || this.#keyCount >= KEYS_PER_CALL) this.#flush();
    else if (size === 1 && this.#isQuiet) process.nextTick(this.#flush);
    else if (size === 1) setImmediate(this.#flush);
    return verdict;
  }

  /** While requests come one at a time, waiting for the rest of the turn would gather nothing. */
  get #isQuiet(): boolean {
    return this.#lastSize === 1 && this.#callsInFlight === 0;
  }

  readonly #enlist = (resolve: (verdict: Verdict | Promise<Verdict>) => void): void => {
    this.#resolvers.push(resolve);
  };

  readonly #flush = (): void => {
    const batch = this.#batch;
    const resolvers = this.#resolvers;
    if (batch.length === 0) return;
    this.#batch = [];
    this.#resolvers = [];
    this.#keyCount = 0;
    this.#lastSize = batch.length;
    this.#callsInFlight += 1;
    this.#decideAll(batch).then(
      (verdicts) => {
        this.#callsInFlight -= 1;
        for (let at = 0; at < resolvers.length; at++) resolvers[at]?.(verdicts[at] as Verdict);
      },
      (error) => {
        this.#callsInFlight -= 1;
        for (const resolve of resolvers) resolve(Promise.reject(error));
      },
    );
  };
}
