import type { Identity } from "../options.ts";
import { Recent } from "../store/recent.ts";

const REMEMBERED = 2000;
/** Below this rate every request is looked up, so that a caller whose plan has grown passes at once. */
const LOOK_UPS_PER_SECOND = 10;

interface Refusals {
  identity: Identity;
  readonly since: number;
  count: number;
}

/** Verified callers who keep sending while refused. What is remembered here can refuse a request, never admit one. */
export class RepeatedRefusals {
  readonly #refusals = new Recent<Refusals>(REMEMBERED);
  readonly #now: () => number;

  constructor(now: () => number) {
    this.#now = now;
  }

  /** Who this sender proved to be, if it has had its look-ups for this second. */
  identityOf(sender: string): Identity | undefined {
    const refusals = this.#thisSecond(sender);
    return refusals && refusals.count >= LOOK_UPS_PER_SECOND ? refusals.identity : undefined;
  }

  noteRefusal(sender: string, identity: Identity): void {
    const refusals = this.#thisSecond(sender) ?? { identity, since: this.#now(), count: 0 };
    refusals.identity = identity;
    refusals.count += 1;
    this.#refusals.set(sender, refusals);
  }

  #thisSecond(sender: string): Refusals | undefined {
    const refusals = this.#refusals.get(sender);
    return refusals && this.#now() - refusals.since < 1000 ? refusals : undefined;
  }
}
