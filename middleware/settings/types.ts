import type { Duration } from "./duration.ts";

/** At most `limit` requests in any span of `window`. */
export interface WindowLimit {
  readonly limit: number;
  readonly window: Duration;
}

type RuleObject = (WindowLimit | { readonly windows: readonly WindowLimit[] }) & {
  /** Report what the rule would refuse, and refuse nothing. */
  readonly shadow?: boolean;
};

/** One window, or several that must all have room. */
export type Rule = RuleObject | readonly WindowLimit[];

/** `credentialIp`, which may spare the people who get in. */
export type CredentialIpRule =
  | Rule
  | (RuleObject & {
      /** A sign-in that succeeds gives back its own charge, for offices behind one address. Default: `false`. */
      readonly refundOnSuccess?: boolean;
    });

/** A rule for one of the app's own routes, on top of the built-in rules. */
export type RouteRule = RuleObject & {
  /** `:name` matches one segment, and a final `*` the rest. */
  readonly path: string;
  /** Default: every method. */
  readonly method?: string | readonly string[];
  /** `"caller"` is the API key, else the user, else the address. Default: `"ip"`. */
  readonly by?: "ip" | "caller";
  /**
   * Apply this rule in place of `writeIp`, `writeUser` and `apiKey`. With the exact path of one of Better Auth's
   * credential endpoints, in place of that endpoint's rules for an address.
   */
  readonly replace?: boolean;
  /** The body field that names an account. It makes the route a credential endpoint. */
  readonly account?: string;
  /** Brings lockout and device cookies. Only the right credentials may get a 2xx, or a status in `success`. */
  readonly signIn?: boolean | { readonly success: readonly number[] };
  /** The route sends mail, so `mailIp` applies. */
  readonly mail?: boolean;
};

export interface LockoutSettings {
  /** Consecutive failures that start a lock. */
  readonly after: number;
  /** The first lock. Each further failure doubles it. */
  readonly first: Duration;
  readonly max: Duration;
  /** Failures are forgotten this long after the last one, or after the lock it caused has ended. */
  readonly forgetAfter: Duration;
  readonly shadow: boolean;
}

export interface StateCaps {
  readonly processMegabytes: number;
  readonly valkeyMegabytes: number;
}

export const RULE_NAMES = [
  "credentialIp",
  "credentialAccount",
  "mailIp",
  "writeIp",
  "writeUser",
  "apiKey",
  "failedLookups",
] as const;
export type RuleName = (typeof RULE_NAMES)[number];

/** What goes under `limits`, in code and in an environment's description. */
export interface LimitSettings extends Readonly<Partial<Record<RuleName, Rule>>> {
  readonly credentialIp?: CredentialIpRule;
  /** Rules for API keys, by the plan that `identify` names. */
  readonly plans?: Readonly<Record<string, Rule>>;
  readonly routes?: Readonly<Record<string, RouteRule>>;
  /** Addresses and CIDR ranges exempt from every rule but those that guard an account. */
  readonly allow?: readonly string[];
  /** Addresses and CIDR ranges that get 403. Wins over `allow`. */
  readonly deny?: readonly string[];
  readonly lockout?: Partial<LockoutSettings>;
  /** The most memory that counters may take. */
  readonly state?: Partial<StateCaps>;
}

export interface Limits extends Required<LimitSettings> {
  readonly lockout: LockoutSettings;
  readonly state: StateCaps;
}

export function windowsOf(rule: Rule): readonly WindowLimit[] {
  if ("length" in rule) return rule;
  return "windows" in rule && rule.windows ? rule.windows : [rule as WindowLimit];
}

export function refundsOnSuccess(rule: CredentialIpRule): boolean {
  return "refundOnSuccess" in rule && rule.refundOnSuccess === true;
}

export function isShadow(rule: Rule): boolean {
  return "shadow" in rule && rule.shadow === true;
}
