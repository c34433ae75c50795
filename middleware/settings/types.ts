import type { Duration } from "./duration.ts";
import type { Size } from "./size.ts";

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

/** At most `concurrent` at once. */
export interface SlotRule {
  readonly concurrent: number;
  readonly shadow?: boolean;
}

interface BodyRule {
  readonly maxBody: Size;
  readonly shadow?: boolean;
}

/** What the app spends by name: amounts with `take` and `reserve`, or slots with `acquire`. A plan's rule takes its place. */
export type Budget =
  | readonly WindowLimit[]
  | (RuleObject & { readonly plans?: Readonly<Record<string, Rule>> })
  | (SlotRule & { readonly plans?: Readonly<Record<string, SlotRule>> });

/** A rule for one of the app's own routes, on top of the built-in rules. With `concurrent` or `maxBody`, it needs no window. */
export type RouteRule = ((RuleObject & Partial<SlotRule>) | SlotRule | BodyRule) & {
  /** In place of `limits.maxBody`. */
  readonly maxBody?: Size;
  /** `:name` matches one segment, and a final `*` the rest. */
  readonly path: string;
  /** Default: every method. */
  readonly method?: string | readonly string[];
  /** `"caller"` is the API key, else the user, else the address. `"org"` is its organization, if it has one. Default: `"ip"`. */
  readonly by?: "ip" | "caller" | "org";
  /**
   * Apply this rule in place of `writeIp`, `writeUser`, `writeOrg` and `apiKey`. With the exact path of one of Better Auth's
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
  /** For all the members and keys of an organization together, on top of each one's own rule. Default: none. */
  readonly writeOrg?: Rule;
  readonly budgets?: Readonly<Record<string, Budget>>;
  /** Rules for API keys, by the plan that `identify` names. */
  readonly plans?: Readonly<Record<string, Rule>>;
  readonly routes?: Readonly<Record<string, RouteRule>>;
  /** Addresses and CIDR ranges exempt from every rule but those that guard an account. */
  readonly allow?: readonly string[];
  /** Addresses and CIDR ranges that get 403. Wins over `allow`. */
  readonly deny?: readonly string[];
  /** The largest request body, declared or chunked. A route may have its own. Default: `"25mb"`. */
  readonly maxBody?: Size;
  readonly lockout?: Partial<LockoutSettings>;
  /** The most memory that counters may take. */
  readonly state?: Partial<StateCaps>;
}

/** Settings with their defaults filled in. `writeOrg` and `budgets` have none. */
export interface Limits
  extends Required<Omit<LimitSettings, "writeOrg" | "budgets">>,
    Pick<LimitSettings, "writeOrg" | "budgets"> {
  readonly lockout: LockoutSettings;
  readonly state: StateCaps;
}

export type AnyRule = Rule | SlotRule | BodyRule;

export function windowsOf(rule: AnyRule): readonly WindowLimit[] {
  if ("length" in rule) return rule;
  if ("windows" in rule && rule.windows) return rule.windows;
  return "limit" in rule && rule.limit ? [rule] : [];
}

export function slotsOf(rule: AnyRule): number | undefined {
  return "concurrent" in rule ? rule.concurrent : undefined;
}

/** A budget in shadow mode is so on every plan. */
export function plansOf(budget: Budget): Record<string, AnyRule> {
  const plans: Record<string, AnyRule> = ("plans" in budget && budget.plans) || {};
  const shadowed = (rule: AnyRule) => ({ ...("length" in rule ? { windows: rule } : rule), shadow: true });
  if (!isShadow(budget)) return plans;
  return Object.fromEntries(Object.entries(plans).map(([plan, rule]) => [plan, shadowed(rule)]));
}

export function refundsOnSuccess(rule: AnyRule | CredentialIpRule): boolean {
  return "refundOnSuccess" in rule && rule.refundOnSuccess === true;
}

export function isShadow(rule: AnyRule): boolean {
  return "shadow" in rule && rule.shadow === true;
}
