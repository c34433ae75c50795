import type { KeyedHash } from "./config.ts";
import type { Endpoint } from "./credentials/endpoints.ts";
import { LimiterError } from "./errors.ts";
import type { Identity } from "./options.ts";
import type { Target } from "./request/scope.ts";
import { checkRule } from "./settings/check.ts";
import { ENDPOINT_RULES } from "./settings/defaults.ts";
import { describeProblems } from "./settings/shapes.ts";
import { type Limits, type Rule, type RuleName, refundsOnSuccess } from "./settings/types.ts";
import { addChecks, type Check, type LockMeter, lockMeter, type Meter, windowMeters } from "./store/meter.ts";
import { Subjects } from "./subjects.ts";

const CACHED_KEY_LIMITS = 1000;

/** Whom a request is counted against, and under which of the general rules. */
export interface Caller {
  readonly subject: string;
  readonly meters: readonly Meter[];
  readonly org?: string | undefined;
}

/** The rules that a credential endpoint brings. A shadow route has a set of its own, so that it spends no real budget. */
export class CredentialRules {
  readonly credentialIp: readonly Meter[];
  readonly refundedOnSuccess: readonly Meter[];
  readonly mailIp: readonly Meter[];
  /** Devices have tags of their own, so that past the state cap they share no sketch with invented emails. */
  readonly account: Readonly<
    Record<"signIn" | "recovery" | "invitation" | "signInDevice" | "recoveryDevice" | "session", Meter[]>
  >;
  readonly lockout: LockMeter;

  constructor(limits: Limits, shadow?: true) {
    const tagged = (tag: string) => (shadow ? `s.${tag}` : tag);
    const meters = (name: RuleName, tag: string) => windowMeters(name, tagged(tag), limits[name], shadow);
    const account = (tag: string) => meters("credentialAccount", tag);
    this.credentialIp = meters("credentialIp", "ci");
    this.refundedOnSuccess = refundsOnSuccess(limits.credentialIp) ? this.credentialIp : [];
    this.mailIp = meters("mailIp", "mi");
    this.account = {
      signIn: account("as"),
      recovery: account("ar"),
      invitation: account("ai"),
      signInDevice: account("ds"),
      recoveryDevice: account("dr"),
      session: account("au"),
    };
    this.lockout = lockMeter(tagged("lock"), limits.lockout, shadow);
  }

  budgetOf({ lookUp, budget = "signIn" }: Endpoint, onKnownDevice: boolean): readonly Meter[] {
    if (lookUp) return this.account.session;
    return this.account[onKnownDevice && budget !== "invitation" ? (`${budget}Device` as const) : budget];
  }
}

/** The built-in rules as meters. Their tags are part of stored keys, and short because every key repeats one. */
export class Rules {
  readonly credentials: CredentialRules;
  readonly shadowCredentials: CredentialRules;
  readonly usernameChecks = windowMeters("usernameChecks", "un", ENDPOINT_RULES.usernameChecks);
  readonly invitations = windowMeters("invitations", "in", ENDPOINT_RULES.invitations);
  readonly failedLookups: readonly Meter[];
  readonly writeOrg: readonly Meter[];
  readonly users: Subjects;
  readonly orgs: Subjects;
  readonly #writeIp: readonly Meter[];
  readonly #writeUser: readonly Meter[];
  readonly #apiKey: readonly Meter[];
  readonly #plans: ReadonlyMap<string | undefined, readonly Meter[]>;
  readonly #keyLimits = new Map<string, readonly Meter[]>();
  readonly #hash: KeyedHash;

  constructor(limits: Limits, hash: KeyedHash) {
    this.credentials = new CredentialRules(limits);
    this.shadowCredentials = new CredentialRules(limits, true);
    this.failedLookups = windowMeters("failedLookups", "fl", limits.failedLookups);
    this.writeOrg = windowMeters("writeOrg", "wo", limits.writeOrg ?? []);
    this.users = new Subjects(hash, "user");
    this.orgs = new Subjects(hash, "org");
    this.#writeIp = windowMeters("writeIp", "wi", limits.writeIp);
    this.#writeUser = windowMeters("writeUser", "wu", limits.writeUser);
    this.#apiKey = apiKeyMeters(limits.apiKey);
    this.#plans = new Map(Object.entries(limits.plans).map(([plan, rule]) => [plan, apiKeyMeters(rule)]));
    this.#hash = hash;
  }

  credentialsOf(endpoint: Endpoint): CredentialRules {
    return endpoint.shadow ? this.shadowCredentials : this.credentials;
  }

  /** Whether it matters who is calling. */
  countsCaller({ general, endpoint, routes }: Target): boolean {
    return general || endpoint?.rule === "invitations" || routes.some(({ by }) => by !== "ip");
  }

  addAddressChecks(checks: Check[], { endpoint, routes, isLoosened }: Target, ip: string): Check[] {
    const builtIn = isLoosened ? undefined : endpoint;
    if (builtIn?.rule === "usernameChecks") addChecks(checks, this.usernameChecks, ip);
    if (builtIn && !builtIn.rule) addChecks(checks, this.credentialsOf(builtIn).credentialIp, ip);
    if (builtIn?.mail || routes.some(({ mail, shadow }) => mail && !shadow)) {
      addChecks(checks, this.credentials.mailIp, ip);
    } else if (routes.some(({ mail }) => mail)) addChecks(checks, this.shadowCredentials.mailIp, ip);
    for (const { by, meters, keySuffix = "" } of routes)
      if (by === "ip") addChecks(checks, meters, ip + keySuffix);
    return checks;
  }

  addCallerChecks(
    checks: Check[],
    { endpoint, routes, general, isLoosened }: Target,
    caller: Caller,
  ): Check[] {
    if (general) addChecks(checks, caller.meters, caller.subject);
    if (endpoint?.rule === "invitations" && !isLoosened) addChecks(checks, this.invitations, caller.subject);
    if (general && caller.org) addChecks(checks, this.writeOrg, caller.org);
    for (const { by, meters } of routes) {
      if (by !== "ip") addChecks(checks, meters, (by === "org" && caller.org) || caller.subject);
    }
    return checks;
  }

  caller(identity: Identity | undefined, address: string): Caller {
    const org = identity?.org ? this.orgs.of(String(identity.org)) : undefined;
    if (identity && "apiKey" in identity && identity.apiKey) {
      const meters = identity.limit
        ? this.#ownLimit(identity.limit)
        : (this.#plans.get(identity.plan) ?? this.#apiKey);
      return { subject: this.#hash("apiKey", String(identity.apiKey)), meters, org };
    }
    if (identity && "user" in identity) {
      return { subject: this.users.of(String(identity.user)), meters: this.#writeUser, org };
    }
    return { subject: address, meters: this.#writeIp };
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
