/** What the adapters need from a limiter, beyond its public methods. */
import type { Account, AccountResolver } from "./credentials/accounts.ts";
import type { Outcome } from "./credentials/attempts.ts";
import { LimiterError, show } from "./errors.ts";
import type { Admission } from "./gate.ts";
import type { Target } from "./request/scope.ts";

export type { Account, AccountResolver } from "./credentials/accounts.ts";

export const BRIDGE = Symbol.for("firsthop.bridge.1");

export interface Attempt {
  readonly refusal?: Response | undefined;
  /** Reports the outcome, and gives the `Set-Cookie` value it earned. Only the first report counts. */
  settle(outcome: Outcome): Promise<string | undefined>;
}

export interface DirectCall {
  /** Better Auth's endpoint path, without the base path. */
  readonly path: string;
  readonly body?: unknown;
  readonly method?: string | undefined;
}

export interface Bridge {
  readonly basePath: string;
  readonly clientIpHeader: string | undefined;
  /**
   * Charges a call to a credential endpoint made on behalf of `request`; undefined for any other endpoint.
   * If `handle` or `guard` has charged this request for this endpoint, that attempt is returned instead, once.
   */
  charge(request: Request, call: DirectCall): Promise<Attempt | undefined>;
  /** Says how to find the account behind a session cookie, a two-factor cookie or a reset token. */
  resolveAccountsWith(resolver: AccountResolver): void;
  /** The `Set-Cookie` value for a caller who has just proved to own this account. Charges nothing. */
  vouch(request: Request, account: Account): string | undefined;
  readonly screensEveryRequest: boolean;
  targetOf(method: string, path: string): Target | undefined;
  admit(request: Request, target: Target | undefined): Promise<Admission>;
}

export function bridgeOf(limiter: object): Bridge {
  const bridge = (limiter as { [BRIDGE]?: Bridge } | undefined)?.[BRIDGE];
  if (bridge) return bridge;
  throw new LimiterError(
    "BAD_OPTION",
    `${show(limiter)} is not a limiter.`,
    "Pass what createLimiter() returns.",
  );
}

export function attemptOf({ refusal, settle }: Admission): Attempt {
  return {
    refusal,
    async settle(outcome) {
      const { cookie, recorded } = settle?.(outcome) ?? {};
      await recorded;
      return cookie;
    },
  };
}
