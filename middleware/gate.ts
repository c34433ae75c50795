import { setTimeout as sleep } from "node:timers/promises";
import type { Config } from "./config.ts";
import { Accounts } from "./credentials/accounts.ts";
import type { Attempt } from "./credentials/attempt.ts";
import { type Arrival, Attempts } from "./credentials/attempts.ts";
import type { Fields } from "./credentials/body.ts";
import { DeviceCookies } from "./credentials/device-cookies.ts";
import type { Endpoint } from "./credentials/endpoints.ts";
import { readEnv } from "./env.ts";
import type { Reporter } from "./events.ts";
import { reportExceeded } from "./exceeded.ts";
import type { LimiterOptions } from "./options.ts";
import { AddressList } from "./request/address.ts";
import { Callers } from "./request/callers.ts";
import type { AddressSource } from "./request/client-address.ts";
import { healthCheckRecognizer } from "./request/health-checks.ts";
import { isOwnCall } from "./request/own-calls.ts";
import { forPreflight, isPreflight } from "./request/preflight.ts";
import { RepeatedRefusals } from "./request/repeated-refusals.ts";
import type { Target } from "./request/scope.ts";
import { visitorInScope } from "./request-scope.ts";
import { denied, type HeaderList, rateLimitHeaders, tooManyRequests } from "./responses.ts";
import { Rules } from "./rules.ts";
import { type Check, longestWait, type RuleStore, type Verdict } from "./store/meter.ts";
import type { Stores } from "./store/open.ts";

/** Requests with no usable address are all counted as this one client. */
const NO_ADDRESS = "unknown";
/** A sign-in behind others on its account that may yet lock it asks again after each of these. */
const PENDING_PAUSES_MS = [25, 50, 100, 125, 200, 250, 250, 500, 500];

export interface Admission {
  readonly refusal?: Response;
  /** For the response to an admitted request. */
  readonly headers?: HeaderList | undefined;
  /** Present on an admitted credential request. */
  readonly attempt?: Attempt | undefined;
  /** Present while the request holds a route's slot. Call it when the response ends or the client leaves. */
  readonly release?: (() => Promise<void>) | undefined;
}

export const ADMITTED: Admission = {};

/** Gathers the checks that a request falls under, and has the store decide them together. */
export class Gate {
  readonly rules: Rules;
  readonly accounts: Accounts;
  readonly attempts: Attempts;
  readonly #store: RuleStore;
  readonly #leases: Stores["leases"];
  readonly #bans: Stores["bans"];
  readonly #callers: Callers;
  readonly #repeatedRefusals: RepeatedRefusals;
  readonly #source: AddressSource;
  readonly #isHealthCheck: (request: Request) => boolean;
  readonly #allow: AddressList;
  readonly #deny: AddressList;
  readonly #report: Reporter;
  readonly #observer: Config["observer"];
  readonly #sendsHeaders: boolean;

  constructor(
    options: LimiterOptions,
    config: Config,
    source: AddressSource,
    stores: Stores,
    report: Reporter,
  ) {
    // Behind a proxy that ends TLS, the request's own URL says http.
    const isHttps = /^https:/i.test(readEnv(config.env, "BETTER_AUTH_URL") ?? "");
    const devices = new DeviceCookies(config.hash, config.now, isHttps, stores.revocations);
    const ownFields = new Set(Object.values(config.limits.routes).flatMap(({ account }) => account ?? []));
    this.rules = new Rules(config.limits, config.hash);
    this.#store = stores.rules;
    this.#leases = stores.leases;
    this.#bans = stores.bans;
    this.#callers = new Callers(options, this.rules.failedLookups, stores.lookups, config.now, report);
    this.#repeatedRefusals = new RepeatedRefusals(config.now);
    this.accounts = new Accounts(config.hash, this.#callers, [...ownFields]);
    this.attempts = new Attempts(this.rules, {
      store: stores.rules,
      devices,
      accounts: this.accounts,
      report,
    });
    this.#source = source;
    this.#isHealthCheck = healthCheckRecognizer(config.env);
    this.#allow = new AddressList(config.limits.allow);
    this.#deny = new AddressList(config.limits.deny);
    this.#report = report;
    this.#observer = config.observer;
    this.#sendsHeaders = options.headers === true;
  }

  /** With a deny list or a ban, even a request that no rule covers has to be looked at. */
  get screensEveryRequest(): boolean {
    return !this.#deny.isEmpty || !this.#bans.isEmpty;
  }

  /** `isWatched` and `body` are those of an `Arrival`. */
  admit(
    request: Request,
    covered: Target | undefined,
    isWatched: boolean,
    body?: Fields,
  ): Admission | Promise<Admission> {
    let target = covered?.isOptions && isPreflight(request) ? forPreflight(covered) : covered;
    let reading = this.#source.read(request);
    if (target && isOwnCall(request, typeof reading !== "string")) {
      // A page load is no write. A route's rule and a sign-in's still hold, for the visitor who is behind the call.
      if (typeof reading === "string") reading = this.#source.read(visitorInScope() ?? request);
      if (!target.endpoint && typeof reading === "string") return ADMITTED;
      target = { ...target, general: false };
    }
    const address = typeof reading === "string" ? undefined : reading;
    if (typeof reading === "string" && target) {
      // Only here: what comes through the edge has an address, so it neither pays for this nor gains by it.
      if (this.#isHealthCheck(request)) return ADMITTED;
      this.#report({ type: "no-client-ip", reason: reading });
    }
    const barredBy = this.#deny.includes(address) ? "deny" : this.#bans.includes(address) && "ban";
    if (barredBy) {
      this.#observer?.denied(barredBy);
      return { refusal: denied() };
    }
    if (!target) return ADMITTED;
    const client = { ip: address?.subject ?? NO_ADDRESS, isExempt: this.#allow.includes(address) };
    const arrival = { request, client, isWatched, body };
    const admission = target.endpoint
      ? this.#admitAttempt(target, target.endpoint, arrival)
      : this.#admitCaller(target, arrival);
    return isWatched || target.routes.length === 0 ? admission : admission.then(released);
  }

  async #admitAttempt(target: Target, endpoint: Endpoint, arrival: Arrival): Promise<Admission> {
    const { client } = arrival;
    if (endpoint.lookUp) {
      // A request that is sure to be refused is not worth a look-up.
      const checks = endpoint.lookUp === "cookie" ? this.attempts.guess(endpoint, arrival).checks : [];
      const refused = this.#refuseIfKnown(
        client.isExempt ? checks : this.rules.addAddressChecks(checks, target, client.ip),
      );
      if (refused) return refused;
    }
    const attempt = await this.attempts.begin(endpoint, arrival);
    return attempt instanceof Response ? { refusal: attempt } : this.#admitCaller(target, arrival, attempt);
  }

  #admitCaller(target: Target, arrival: Arrival, attempt?: Attempt): Promise<Admission> {
    const { client } = arrival;
    const { rules } = this;
    const checks = attempt ? [...attempt.checks] : [];
    if (client.isExempt) return this.#decide(checks, attempt);
    rules.addAddressChecks(checks, target, client.ip);
    if (this.#callers.canIdentify && rules.countsCaller(target)) {
      return this.#admitIdentified(target, arrival, checks, attempt);
    }
    return this.#decide(rules.addCallerChecks(checks, target, rules.caller(undefined, client.ip)), attempt);
  }

  async #admitIdentified(
    target: Target,
    { request, client, isWatched }: Arrival,
    checks: Check[],
    attempt: Attempt | undefined,
  ): Promise<Admission> {
    const { rules } = this;
    const print = this.#callers.fingerprintOf(request);
    const sender = print && print + client.ip;
    // A caller who keeps sending while refused is spared the look-up.
    const repeater = sender && this.#repeatedRefusals.identityOf(sender);
    const refused =
      repeater &&
      this.#refuseIfKnown(rules.addCallerChecks([...checks], target, rules.caller(repeater, client.ip)));
    if (refused) return refused;
    const identity = (await this.#callers.identify(request, client, print)).found;
    const admission = await this.#decide(
      rules.addCallerChecks(checks, target, rules.caller(identity, client.ip)),
      attempt,
    );
    if (admission.refusal && sender && identity) this.#repeatedRefusals.noteRefusal(sender, identity);
    // On Better Auth's own paths, the plugin sets the cookie.
    const session = isWatched && !admission.refusal && !attempt && !target.isAuth && identity?.session;
    const cookie = session && (await this.attempts.recognize(request, session));
    return cookie
      ? { ...admission, headers: [...(admission.headers ?? []), ["Set-Cookie", cookie]] }
      : admission;
  }

  async #decide(checks: readonly Check[], attempt: Attempt | undefined): Promise<Admission> {
    if (checks.length === 0) return { attempt };
    let verdict = await this.#store.decide(checks);
    if (!attempt) return this.#conclude(checks, verdict);
    for (const pauseMs of PENDING_PAUSES_MS) {
      if (verdict.admitted || longestWait(checks, verdict) > 0) break;
      await sleep(pauseMs);
      verdict = await this.#store.decide(checks);
    }
    if (verdict.admitted) await attempt.admit(checks, verdict);
    return this.#conclude(checks, verdict, attempt);
  }

  #refuseIfKnown(checks: readonly Check[]): Admission | undefined {
    const verdict = this.#store.knownRefusal(checks);
    return verdict && this.#conclude(checks, verdict);
  }

  #conclude(checks: readonly Check[], verdict: Verdict, attempt?: Attempt): Admission {
    this.#observer?.decided(checks, verdict);
    reportExceeded(this.#report, checks, verdict);
    const headers = this.#sendsHeaders ? rateLimitHeaders(checks, verdict) : undefined;
    if (!verdict.admitted) return { refusal: tooManyRequests(longestWait(checks, verdict), headers) };
    const release = this.#leases.keep(checks, verdict);
    return headers || attempt || release ? { headers, attempt, release } : ADMITTED;
  }
}

/** Nobody would see this request end, so it may not keep a slot. */
async function released(admission: Admission): Promise<Admission> {
  await admission.release?.();
  return admission;
}
