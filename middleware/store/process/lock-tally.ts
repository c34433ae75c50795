import { type Check, type LockMeter, lockMs } from "../meter.ts";
import type { Reserve } from "./reserve.ts";
import { TALLY_BYTES, type Tally } from "./tally.ts";

/** For attempts whose outcome never comes. */
const PENDING_FOR_MS = 30_000;

export class LockTally implements Tally<LockMeter> {
  readonly share: Reserve;
  readonly bytes = TALLY_BYTES;
  expiresAt = 0;
  trackedBytes = 0;
  unsharedUntil = 0;
  used = 0;
  #lockedUntil = 0;
  #forgetAt = 0;
  /** Attempts whose outcome is not yet known. They may all fail. */
  #pending = 0;
  #pendingUntil = 0;

  constructor(share: Reserve) {
    this.share = share;
  }

  /** -1 during a lock. */
  room({ limit }: LockMeter, now: number): number {
    if (this.#forgetAt <= now) this.used = 0;
    if (this.#pendingUntil <= now) this.#pending = 0;
    return this.#lockedUntil > now ? -1 : Math.max(0, Math.max(1, limit - this.used) - this.#pending);
  }

  wait(_meter: LockMeter, _cost: number, now: number): number {
    return Math.max(0, this.#lockedUntil - now);
  }

  charge({ cost }: Check, now: number): void {
    this.#pending += cost;
    this.#pendingUntil = now + PENDING_FOR_MS;
    this.#renew();
  }

  refund({ cost }: Check): void {
    this.#pending = Math.max(0, this.#pending - cost);
    this.#renew();
  }

  /** Zero failures clear it. */
  setFailures(meter: LockMeter, failures: number, now: number): void {
    this.used = failures;
    this.#lockedUntil = now + lockMs(meter, failures);
    this.#forgetAt = failures > 0 ? this.#lockedUntil + meter.windowMs : 0;
    this.#renew();
  }

  #renew(): void {
    this.expiresAt = Math.max(this.#forgetAt, this.#pending > 0 ? this.#pendingUntil : 0);
  }
}
