import type { Reporter } from "../events.ts";
import type { SignInResult } from "../options.ts";
import type { CredentialRules } from "../rules.ts";
import {
  addChecks,
  type Change,
  type ChargedAt,
  type Check,
  isExceeded,
  type LockMeter,
  type RuleStore,
  type Verdict,
} from "../store/meter.ts";
import type { Accounts } from "./accounts.ts";
import type { DeviceCookies } from "./device-cookies.ts";
import type { Endpoint } from "./endpoints.ts";
import { type Outcome, resultOf } from "./outcome.ts";

export interface AttemptContext {
  readonly store: RuleStore;
  readonly devices: DeviceCookies;
  readonly accounts: Accounts;
  readonly report: Reporter;
}

export interface AttemptOn {
  readonly request: Request;
  readonly endpoint: Endpoint;
  readonly rules: CredentialRules;
  /** The account's names, hashed. */
  readonly names: readonly string[];
  /** Whether the limiter will be shown the response. */
  readonly isWatched: boolean;
}

/** One request to a credential endpoint: what its account is charged, and what its outcome changes. */
export class Attempt {
  readonly endpoint: Endpoint;
  /** The account's. A known device is charged in its place, so that strangers cannot touch it. */
  readonly checks: Check[] = [];
  readonly #context: AttemptContext;
  readonly #on: AttemptOn;
  #lock: Check<LockMeter> | undefined;
  /** Of all the request's checks, those that the store charged. */
  #charged: readonly Check[] = [];
  #chargedAt: ChargedAt = {};
  #recorded: Promise<unknown> | undefined;
  #proved: readonly string[] = [];

  constructor(context: AttemptContext, on: AttemptOn) {
    const { request, endpoint, rules, names, isWatched } = on;
    this.endpoint = endpoint;
    this.#context = context;
    this.#on = on;
    for (const name of endpoint.budget ? names : []) {
      const device = endpoint.field && context.devices.deviceOf(request, name);
      // The account comes first, so that a reset can find its devices.
      const subject = device ? `${name}.${device}` : name;
      addChecks(this.checks, rules.budgetOf(endpoint, Boolean(device)), subject);
      if (!endpoint.locks) continue;
      this.#lock = { meter: rules.lockout, key: rules.lockout.prefix + subject, cost: Number(isWatched) };
      this.checks.push(this.#lock);
    }
  }

  /** `checks` are all of the request's, as the store decided them. */
  async admit(checks: readonly Check[], verdict: Verdict): Promise<void> {
    this.#charged = checks.filter(({ cost }, index) => cost > 0 && !isExceeded(verdict, index));
    this.#chargedAt = verdict.chargedAt;
    // A cookie that this attempt earns must outlast the account's revocations.
    if (this.#earnsCookie) await this.#context.devices.revocations.load(this.#on.names);
  }

  /** Only the first result counts. Never rejects. */
  report(result: SignInResult | undefined): Promise<unknown> {
    if (this.#recorded) return this.#recorded;
    const { store, devices } = this.#context;
    const { names, endpoint } = this.#on;
    const isProof = result === "success" && (endpoint.proves || endpoint.locks);
    if (isProof && this.#earnsCookie) this.#proved = names;
    const changes = this.#changesFor(result, Boolean(isProof));
    this.#recorded = Promise.all([
      changes.length > 0 && store.settle(changes, this.#chargedAt),
      isProof && endpoint.resets && devices.revocations.revoke(names),
    ]);
    return this.#recorded;
  }

  /** The cookie is given once, and at once, because Node's `writeHead` cannot wait. */
  settle(outcome: Outcome): { cookie: string | undefined; recorded: Promise<unknown> } {
    const { devices, accounts, report } = this.#context;
    if (outcome.says === "nothing" && !this.#recorded)
      report({ type: "sign-in-unclear", path: this.endpoint.path });
    const recorded = this.report(resultOf(this.endpoint, outcome));
    const names = new Set([
      ...this.#proved,
      ...(outcome.account ? accounts.signInNames(outcome.account) : []),
    ]);
    this.#proved = [];
    return { cookie: names.size > 0 ? devices.issue(this.#on.request, [...names]) : undefined, recorded };
  }

  /** On an oddly spelt path a status proves nothing, but a handler's report does. */
  get #earnsCookie(): boolean {
    const { proves, locks, lookUp } = this.endpoint;
    return Boolean(proves || locks) && lookUp !== "cookie";
  }

  #changesFor(result: SignInResult | undefined, isProof: boolean): Change[] {
    const { refundedOnSuccess } = this.#on.rules;
    const isGivenBack = (check: Check) =>
      check === this.#lock ||
      (result === "unchecked" && this.checks.includes(check)) ||
      (isProof && refundedOnSuccess.includes(check.meter));
    const changes = this.#charged.filter(isGivenBack).map((check): Change => ({ kind: "refund", check }));
    if (this.#lock && (result === "success" || result === "failure"))
      changes.push({ kind: result, check: this.#lock });
    return changes;
  }
}
