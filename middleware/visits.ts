import { ADMITTED, type Admission } from "./gate.ts";

/** What a limiter has done with one request. */
export interface Visit {
  readonly admission: Admission;
  /** `guarded` by `guard`, or `watched` by `handle` or an adapter until it is `over`. */
  stage: "guarded" | "watched" | "over";
  /** Better Auth's hook has taken it for the call that it was about to charge. */
  isClaimed?: boolean;
}

/** Shared by most guarded requests. It has no attempt to claim, and `handle` begins a visit of its own. */
const PLAINLY_GUARDED: Visit = { admission: ADMITTED, stage: "guarded" };

/** Notes visits on the requests themselves, which is much cheaper than a WeakMap. Each limiter has its own. */
export class Visits {
  readonly #mark = Symbol("firsthop");

  of(request: object): Visit | undefined {
    return (request as Record<symbol, Visit>)[this.#mark];
  }

  begin(request: object, admission: Admission, stage: Visit["stage"]): Visit {
    const visit = admission === ADMITTED && stage === "guarded" ? PLAINLY_GUARDED : { admission, stage };
    (request as Record<symbol, Visit>)[this.#mark] = visit;
    return visit;
  }
}
