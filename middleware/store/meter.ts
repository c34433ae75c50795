import { milliseconds } from "../settings/duration.ts";
import { isShadow, type LockoutSettings, type Rule, windowsOf } from "../settings/types.ts";

/** The digit is the version of the keys and of their values. */
export const KEY_PREFIX = "fh1:";
/** Up to this limit every hit is remembered. Above it, hits are grouped into `SLOTS` slots per window. */
export const EXACT_UP_TO = 1000;
export const SLOTS = 100;
/** Past the state cap, the new keys of each meter share this many budgets. A power of 16. */
export const SHARED_BUDGETS = 256;
/** Every key is charged for this many log entries, so it may have them even past the cap. */
export const PREPAID_ENTRIES = 4;

/** One thing a store can be asked about a key. `failure` and `success` report a sign-in to its `lock`. */
export interface Meter {
  readonly kind: "window" | "lock" | "failure" | "success";
  readonly rule: string;
  /** Ends in the key's last colon. */
  readonly prefix: string;
  /** For a lock, the failures that start it. */
  readonly limit: number;
  /** For a lock, how long failures are remembered. */
  readonly windowMs: number;
  readonly slotMs: number;
  readonly firstLockMs: number;
  readonly maxLockMs: number;
  readonly shadow: boolean;
}

export interface Check {
  readonly meter: Meter;
  readonly key: string;
}

export const EXCEEDED = -1;

export interface Count {
  /** Hits in the window or, for a lock, failures. */
  readonly used: number;
  /** Zero unless the key is blocked now. */
  readonly waitMs: number;
}

/** A store's answer. The lists line up with the checks. */
export interface Verdict {
  readonly admitted: boolean;
  /** Hits left after this decision, or `EXCEEDED`. For a `failure`, the failures so far. */
  readonly left: readonly number[];
  /** Until the key next gains room, or its lock ends. */
  readonly waitMs: readonly number[];
}

export interface Store {
  /** Charges every check or, if any that is not a shadow has no room, none. */
  decide(checks: readonly Check[]): Verdict | Promise<Verdict>;
}

export interface RuleStore extends Store {
  /** The refusal that this process can give by itself, if there is one. Charges nothing. */
  knownRefusal(checks: readonly Check[]): Verdict | undefined;
}

export type LockMeters = Readonly<Record<"lock" | "failure" | "success", Meter>>;

/** The limit is no part of a key, so that changing it keeps the count. */
export function windowMeters(name: string, tag: string, rule: Rule): Meter[] {
  return windowsOf(rule).map(({ limit, window }) => {
    const windowMs = milliseconds(window);
    return {
      kind: "window",
      rule: name,
      prefix: `${KEY_PREFIX}${tag}:${windowMs.toString(36)}:`,
      limit,
      windowMs,
      slotMs: limit > EXACT_UP_TO ? Math.ceil(windowMs / SLOTS) : 1,
      firstLockMs: 0,
      maxLockMs: 0,
      shadow: isShadow(rule),
    };
  });
}

export function lockMeters(settings: LockoutSettings): LockMeters {
  const meter = (kind: Meter["kind"]): Meter => ({
    kind,
    rule: "lockout",
    prefix: `${KEY_PREFIX}lock:`,
    limit: settings.after,
    windowMs: milliseconds(settings.forgetAfter),
    slotMs: 1,
    firstLockMs: milliseconds(settings.first),
    maxLockMs: milliseconds(settings.max),
    shadow: settings.shadow,
  });
  return { lock: meter("lock"), failure: meter("failure"), success: meter("success") };
}

export function addChecks(checks: Check[], meters: readonly Meter[], subject: string): Check[] {
  for (const meter of meters) checks.push({ meter, key: meter.prefix + subject });
  return checks;
}

/** How long until every rule that refused has room. */
export function longestWait(checks: readonly Check[], verdict: Verdict): number {
  const waits = checks.map(({ meter }, index) =>
    verdict.left[index] === EXCEEDED && !meter.shadow ? (verdict.waitMs[index] ?? 0) : 0,
  );
  return Math.max(...waits);
}
