import { checkArgument } from "../options.ts";
import { beyondBudget, tooManyRequests, wholeSeconds } from "../responses.ts";
import { type Check, isExceeded, longestWait, type Verdict } from "../store/meter.ts";
import { AMOUNT } from "./arguments.ts";

/** A budget's answer. */
export class Taken {
  /** If not, nothing was charged. */
  readonly ok: boolean;
  /** What is left, in the window that has least. */
  readonly remaining: number;
  /** Seconds until the cost would fit: 0 if it did, and `Infinity` if it is more than the limit. */
  readonly retryAfter: number;

  constructor(checks: readonly Check[], verdict: Verdict) {
    let remaining = Infinity;
    let canFit = true;
    for (let index = 0; index < checks.length; index++) {
      const { meter, cost } = checks[index] as Check;
      remaining = Math.min(
        remaining,
        (verdict.left[index] as number) + (isExceeded(verdict, index) ? cost : 0),
      );
      canFit &&= cost <= meter.limit;
    }
    this.ok = verdict.admitted;
    this.remaining = remaining;
    this.retryAfter = this.ok ? 0 : canFit ? wholeSeconds(longestWait(checks, verdict)) : Infinity;
  }

  /** The limiter's standard 429, for an answer that is not `ok`. */
  response(): Response {
    return this.retryAfter === Infinity ? beyondBudget() : tooManyRequests(this.retryAfter * 1000);
  }
}

/** An estimate that has been charged. */
export class Hold extends Taken {
  #correct: ((cost: number) => Promise<void>) | undefined;

  constructor(checks: readonly Check[], verdict: Verdict, correct: (cost: number) => Promise<void>) {
    super(checks, verdict);
    this.#correct = this.ok ? correct : undefined;
  }

  /** Gives back or charges the difference to the true cost. Only the first call counts, and none on a refused hold. */
  async settle(cost: number): Promise<void> {
    checkArgument("settle", cost, AMOUNT, "cost");
    const correct = this.#correct;
    this.#correct = undefined;
    await correct?.(cost);
  }
}

/** A place among the things that may run at once. It is held until it is released, or its process ends. */
export class Slot extends Taken implements AsyncDisposable {
  readonly #release: (() => Promise<void>) | undefined;

  constructor(checks: readonly Check[], verdict: Verdict, release: (() => Promise<void>) | undefined) {
    super(checks, verdict);
    this.#release = release;
  }

  /** Safe to call twice, and on a slot that was refused. */
  async release(): Promise<void> {
    await this.#release?.();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }
}
