import type { KeyedHash } from "./config.ts";
import { LimiterError } from "./errors.ts";
import type { Identity } from "./options.ts";
import { checkRule } from "./settings/check.ts";
import { describeProblems } from "./settings/shapes.ts";
import type { Limits, Rule } from "./settings/types.ts";
import { type LockMeters, lockMeters, type Meter, windowMeters } from "./store/meter.ts";
import { Recent } from "./store/recent.ts";

const CACHED_KEY_LIMITS = 1000;
const CACHED_USERS = 5000;

/** Whom a request is counted against, and under which of the general rules. */
export interface Caller {
  readonly subject: string;
  readonly meters: readonly Meter[];
}

/** The built-in rules as meters. Their tags are part of stored keys, and short because every key repeats one. */
export class Rules {
  readonly credentialIp: readonly Meter[];
  readonly mailIp: readonly Meter[];
  readonly failedLookups: readonly Meter[];
  /** Devices have tags of their own, so that past the state cap they share no budget with invented emails. */
  readonly account: Readonly<
    Record<"signIn" | "recovery" | "signInDevice" | "recoveryDevice" | "session", Meter[]>
  >;
  readonly lockout: LockMeters;
  readonly #writeIp: readonly Meter[];
  readonly #writeUser: readonly Meter[];
  readonly #apiKey: readonly Meter[];
  readonly #plans: ReadonlyMap<string | undefined, readonly Meter[]>;
  readonly #keyLimits = new Map<string, readonly Meter[]>();
  readonly #userSubjects = new Recent<string>(CACHED_USERS);
  readonly #hash: KeyedHash;

  constructor(limits: Limits, hash: KeyedHash) {
    const account = (tag: string) => windowMeters("credentialAccount", tag, limits.credentialAccount);
    this.credentialIp = windowMeters("credentialIp", "ci", limits.credentialIp);
    this.mailIp = windowMeters("mailIp", "mi", limits.mailIp);
    this.failedLookups = windowMeters("failedLookups", "fl", limits.failedLookups);
    this.account = {
      signIn: account("as"),
      recovery: account("ar"),
      signInDevice: account("ds"),
      recoveryDevice: account("dr"),
      session: account("au"),
    };
    this.lockout = lockMeters(limits.lockout);
    this.#writeIp = windowMeters("writeIp", "wi", limits.writeIp);
    this.#writeUser = windowMeters("writeUser", "wu", limits.writeUser);
    this.#apiKey = apiKeyMeters(limits.apiKey);
    this.#plans = new Map(Object.entries(limits.plans).map(([plan, rule]) => [plan, apiKeyMeters(rule)]));
    this.#hash = hash;
  }

  caller(identity: Identity | undefined, address: string): Caller {
    if (identity && "apiKey" in identity && identity.apiKey) {
      const meters = identity.limit
        ? this.#ownLimit(identity.limit)
        : (this.#plans.get(identity.plan) ?? this.#apiKey);
      return { subject: this.#hash("apiKey", String(identity.apiKey)), meters };
    }
    if (identity && "user" in identity) {
      return { subject: this.#userSubject(String(identity.user)), meters: this.#writeUser };
    }
    return { subject: address, meters: this.#writeIp };
  }

  /** The keyed hash costs as much as the rest of a decision. API keys are secrets, and are not kept. */
  #userSubject(user: string): string {
    const subject = this.#userSubjects.get(user) ?? this.#hash("user", user);
    this.#userSubjects.set(user, subject);
    return subject;
  }

  #ownLimit(rule: Rule): readonly Meter[] {
    const text = JSON.stringify(rule);
    const cached = this.#keyLimits.get(text);
    if (cached) return cached;
    const problems = checkRule(rule, "");
    if (problems.length > 0) {
      const list = describeProblems("limit", problems);
      throw new LimiterError(
        "BAD_LIMITS",
        `identify() gave a limit that cannot be used:${list}\n`,
        "See docs/limiter.md.",
      );
    }
    if (this.#keyLimits.size >= CACHED_KEY_LIMITS) this.#keyLimits.clear();
    const meters = apiKeyMeters(rule);
    this.#keyLimits.set(text, meters);
    return meters;
  }
}

/** One tag for every plan, so that a key keeps its count when its plan changes. */
function apiKeyMeters(rule: Rule): Meter[] {
  return windowMeters("apiKey", "k", rule);
}
