import { randomUUID } from "node:crypto";
import { milliseconds } from "../settings/duration.ts";
import { type AnyRule, isShadow, type LockoutSettings, slotsOf, windowsOf } from "../settings/types.ts";

/** The digit is the version of the keys and of their values. */
export const KEY_PREFIX = "fh1:";
/** Up to this limit every hit is remembered. Above it, hits are grouped into `SLOTS` slots per window. */
const EXACT_UP_TO = 1000;
const SLOTS = 100;
/** A slot that is not renewed is free again after this long. */
export const LEASE_MS = 15_000;
/** Nobody knows when a slot will be released, so a caller who finds none is told to try again soon. */
export const SLOT_WAIT_MS = 1000;

interface Metered {
  readonly rule: string;
  /** Ends in the key's last colon. */
  readonly prefix: string;
  readonly shadow: boolean;
}

/** At most `limit` hits in any span of `windowMs`. */
export interface WindowMeter extends Metered {
  readonly kind: "window";
  readonly limit: number;
  readonly windowMs: number;
  readonly slotMs: number;
}

/** Locks after `limit` failures in a row, and remembers them for `windowMs`. */
export interface LockMeter extends Metered {
  readonly kind: "lock";
  readonly limit: number;
  readonly windowMs: number;
  readonly firstLockMs: number;
  readonly maxLockMs: number;
}

/** At most `limit` holders at once, each on a lease of `windowMs`. */
export interface SlotMeter extends Metered {
  readonly kind: "slots";
  readonly limit: number;
  readonly windowMs: number;
}

export type Meter = WindowMeter | LockMeter | SlotMeter;

export interface Check<Kind extends Meter = Meter> {
  readonly meter: Kind;
  readonly key: string;
  /** For a window, the hits. For a lock, 1 if the attempt is pending until a refund, else 0. For a slot, 1. */
  readonly cost: number;
  /** Tells one holder of a slot from the others. */
  readonly holder?: string;
  /** Lets a window's charge be corrected later, with a `Total`. */
  readonly receipt?: Receipt;
}

export interface Receipt {
  readonly id: string;
  /** It is a hold's, which may be settled at any time in its window. */
  readonly isOpen: boolean;
}

/** By the clock of each store that was charged. A refund finds its hits by this. */
export interface ChargedAt {
  readonly process?: number;
  readonly valkey?: number;
}

/** A store's answer. The lists line up with the checks. */
export interface Verdict {
  readonly admitted: boolean;
  /** Room left after this decision. Below zero where the cost did not fit: the room less the cost. */
  readonly left: readonly number[];
  /** Until the cost would fit or, if it did, until the oldest hit leaves. Zero behind a lock's pending attempts. */
  readonly waitMs: readonly number[];
  readonly chargedAt: ChargedAt;
}

/** What the outcome of an admitted request does to one of its checks. A `charge` is made whether or not it fits. */
export type Change =
  | { readonly kind: "refund" | "charge" | "renewal"; readonly check: Check }
  | { readonly kind: "failure" | "success"; readonly check: Check<LockMeter> }
  | Total;

/** What a check with a receipt has cost in the end. Valkey may be told any number of times. */
export interface Total {
  readonly kind: "total";
  readonly check: Check;
  readonly total: number;
  /** Whether Valkey has said that it charged the check. */
  readonly isConfirmed: boolean;
  /** How long ago the check was admitted. */
  readonly ageMs?: number;
}

/** The last word on a hold. */
export function totalOf(check: Check, total: number, { valkey }: ChargedAt): Total {
  const receipt = check.receipt && { id: check.receipt.id, isOpen: false };
  return { kind: "total", check: { ...check, receipt }, total, isConfirmed: valkey !== undefined };
}

/** For a store that surely has the check's own cost. */
export function asDifference(change: Change): Exclude<Change, Total> {
  if (change.kind !== "total") return change;
  const { check, total } = change;
  return {
    kind: total < check.cost ? "refund" : "charge",
    check: { ...check, cost: Math.abs(total - check.cost) },
  };
}

export interface Count {
  /** Hits in the window, slots that are held or, for a lock, failures. */
  readonly used: number;
  /** Zero unless the key is blocked now. */
  readonly waitMs: number;
}

export interface Store {
  /** Charges every check or, if any that is not a shadow has no room, none. */
  decide(checks: readonly Check[]): Verdict | Promise<Verdict>;
}

export interface RuleStore extends Store {
  /** Applies the changes together. Never rejects. */
  settle(changes: readonly Change[], chargedAt: ChargedAt): void | Promise<void>;
  /** The refusal that this process can give by itself, if there is one. Charges nothing. */
  knownRefusal(checks: readonly Check[]): Verdict | undefined;
}

/** The limit is no part of a key, so that changing it keeps the count. */
export function windowMeters(
  name: string,
  tag: string,
  rule: AnyRule,
  shadow = isShadow(rule),
): WindowMeter[] {
  return windowsOf(rule).map(({ limit, window }) => {
    const windowMs = milliseconds(window);
    const prefix = `${KEY_PREFIX}${tag}:${windowMs.toString(36)}:`;
    const slotMs = limit > EXACT_UP_TO ? Math.ceil(windowMs / SLOTS) : 1;
    return { kind: "window", rule: name, prefix, shadow, limit, windowMs, slotMs };
  });
}

/** A rule's windows, and its slots. */
export function metersOf(name: string, tag: string, rule: AnyRule): Meter[] {
  const limit = slotsOf(rule);
  const slots = {
    kind: "slots",
    rule: name,
    prefix: `${KEY_PREFIX}${tag}:at-once:`,
    shadow: isShadow(rule),
  } as const;
  return [...windowMeters(name, tag, rule), ...(limit ? [{ ...slots, limit, windowMs: LEASE_MS }] : [])];
}

export function lockMeter(tag: string, settings: LockoutSettings, shadow = settings.shadow): LockMeter {
  return {
    kind: "lock",
    rule: "lockout",
    prefix: `${KEY_PREFIX}${tag}:`,
    shadow,
    limit: settings.after,
    windowMs: milliseconds(settings.forgetAfter),
    firstLockMs: milliseconds(settings.first),
    maxLockMs: milliseconds(settings.max),
  };
}

export function addChecks(checks: Check[], meters: readonly Meter[], subject: string, cost = 1): Check[] {
  for (const meter of meters) {
    const key = meter.prefix + subject;
    checks.push(meter.kind === "slots" ? { meter, key, cost, holder: randomUUID() } : { meter, key, cost });
  }
  return checks;
}

export function isExceeded({ left }: Verdict, index: number): boolean {
  return (left[index] as number) < 0;
}

/** Those that an admitted request was charged to: all but the shadows that had no room. */
export function chargedOf(checks: readonly Check[], verdict: Verdict): Check[] {
  return checks.filter((_, index) => verdict.admitted && !isExceeded(verdict, index));
}

/** How long until every rule that refused has room. */
export function longestWait(checks: readonly Check[], verdict: Verdict): number {
  const waits = checks.map(({ meter }, index) =>
    isExceeded(verdict, index) && !meter.shadow ? (verdict.waitMs[index] ?? 0) : 0,
  );
  return Math.max(...waits);
}

/** How long a lock lasts after this many failures in a row. */
export function lockMs({ limit, firstLockMs, maxLockMs }: LockMeter, failures: number): number {
  return failures < limit ? 0 : Math.min(maxLockMs, firstLockMs * 2 ** (failures - limit));
}
