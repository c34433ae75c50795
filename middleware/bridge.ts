/** What the adapters need from a limiter, beyond its public methods. */
import type { Account, BrowserSession } from "./credentials/account.ts";
import type { Accounts } from "./credentials/accounts.ts";
import type { Outcome } from "./credentials/outcome.ts";
import { LimiterError, show } from "./errors.ts";
import type { Reporter } from "./events.ts";
import type { Admission } from "./gate.ts";
import type { Scope, Target } from "./request/scope.ts";
import type { WindowLimit } from "./settings/types.ts";
import type { Visits } from "./visits.ts";

export type { Account, BrowserSession } from "./credentials/account.ts";
export type { AccountResolver } from "./credentials/accounts.ts";

export const BRIDGE = Symbol.for("firsthop.bridge.5");

export interface ChargedCall {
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
  /** Where the app listens, if `PORT` says. */
  readonly port: number | undefined;
  readonly isBehindEdge: boolean;
  readonly scope: Scope;
  /**
   * Charges a call to a credential endpoint made on behalf of `request`; undefined for any other endpoint.
   * If `handle` or `guard` has charged this request for this endpoint, that attempt is returned instead, once.
   */
  charge(request: Request, call: DirectCall): Promise<ChargedCall | undefined>;
  /** Whether a limiter in this process has charged this request to a credential endpoint. True only once. */
  wasCharged(request: Request, path: string): boolean;
  /** The refusal of a request that has reached Better Auth's handler with no limiter in front. */
  screen(request: Request): Promise<Response | undefined>;
  /** The refusal of a request under a rule of Better Auth's own, which counts each address and path apart. */
  enforce(request: Request, path: string, rule: WindowLimit): Promise<Response | undefined>;
  readonly report: Reporter;
  /** Says how to find the account behind a session cookie, a two-factor cookie or a reset token. */
  resolveAccountsWith(resolver: Accounts["resolver"]): void;
  normalizeUsernamesWith(normalize: Accounts["normalizeUsername"]): void;
  /** The `Set-Cookie` value for a caller who has just proved to own this account. Charges nothing. */
  vouch(request: Request, account: Account): Promise<string | undefined>;
  /** The same for a signed-in browser, unless it has one. */
  recognize(request: Request, session: BrowserSession): Promise<string | undefined>;
  readonly screensEveryRequest: boolean;
  readonly visits: Visits;
  /** The caller must settle the admission's attempt and release its slots, if `isWatched`. */
  admit(request: Request, target: Target | undefined, isWatched: boolean): Admission | Promise<Admission>;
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
