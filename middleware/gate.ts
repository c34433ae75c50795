import type { Config } from "./config.ts";
import { Accounts } from "./credentials/accounts.ts";
import { Attempts, type Settle } from "./credentials/attempts.ts";
import { type Fields, readFields } from "./credentials/body.ts";
import { DeviceCookies } from "./credentials/device-cookies.ts";
import { readEnv } from "./env.ts";
import type { Reporter } from "./events.ts";
import type { Identity, LimiterOptions } from "./options.ts";
import { AddressList } from "./request/address.ts";
import { Callers } from "./request/callers.ts";
import type { AddressSource } from "./request/client-address.ts";
import { Hammering } from "./request/hammering.ts";
import { healthCheckRecognizer } from "./request/health-checks.ts";
import type { Target } from "./request/scope.ts";
import { denied, type HeaderList, rateLimitHeaders, tooManyRequests, wholeSeconds } from "./responses.ts";
import { Rules } from "./rules.ts";
import { addChecks, type Check, EXCEEDED, longestWait, type RuleStore, type Verdict } from "./store/meter.ts";
import type { Stores } from "./store/open.ts";

/** Requests with no usable address are all counted as this one client. */
const NO_ADDRESS = "unknown";

export interface Admission {
  readonly refusal?: Response;
  /** For the response to an admitted request. */
  readonly headers?: HeaderList;
  /** Present on an admitted credential request. */
  readonly settle?: Settle | undefined;
}

/** Gathers the checks that a request falls under, and has the store decide them together. */
export class Gate {
  readonly accounts: Accounts;
  readonly attempts: Attempts;
  readonly #rules: Rules;
  readonly #store: RuleStore;
  readonly #callers: Callers;
  readonly #hammering: Hammering;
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
    const devices = new DeviceCookies(config.hash, config.now, isHttps);
    this.#rules = new Rules(config.limits, config.hash);
    this.#store = stores.rules;
    this.#callers = new Callers(options, this.#rules.failedLookups, stores.lookups, report);
    this.#hammering = new Hammering(config.now);
    this.accounts = new Accounts(config.hash, this.#callers);
    this.attempts = new Attempts(this.#rules, stores.rules, devices, this.accounts);
    this.#source = source;
    this.#isHealthCheck = healthCheckRecognizer(config.env);
    this.#allow = new AddressList(config.limits.allow);
    this.#deny = new AddressList(config.limits.deny);
    this.#report = report;
    this.#observer = config.observer;
    this.#sendsHeaders = options.headers === true;
  }

  /** With a deny list, even a request that no rule covers has to be looked at. */
  get screensEveryRequest(): boolean {
    return !this.#deny.isEmpty;
  }

  /** `parsedBody` is for a direct call to an endpoint, whose arguments are not the request's body. */
  async admit(request: Request, target: Target | undefined, parsedBody?: Fields): Promise<Admission> {
    const reading = this.#source.read(request);
    const address = typeof reading === "string" ? undefined : reading;
    if (typeof reading === "string" && target) {
      // Only here: what comes through the edge has an address, so it neither pays for this nor gains by it.
      if (this.#isHealthCheck(request)) return {};
      this.#report({ type: "no-client-ip", reason: reading });
    }
    if (this.#deny.includes(address)) {
      this.#observer?.denied();
      return { refusal: denied() };
    }
    if (!target) return {};
    const { endpoint, routes, general } = target;
    const ip = address?.subject ?? NO_ADDRESS;
    const checks: Check[] = [];

    let settle: Settle | undefined;
    if (endpoint) {
      const body = parsedBody ?? (await readFields(request, endpoint));
      if (body instanceof Response) return { refusal: body };
      const names = await this.accounts.find(request, ip, endpoint, body);
      if (typeof names === "number") return { refusal: tooManyRequests(names) };
      settle = this.attempts.begin(checks, request, endpoint, names);
    }

    let sender: string | undefined;
    let identity: Identity | undefined;
    if (!this.#allow.includes(address)) {
      if (this.#callers.canIdentify && (general || routes.some((route) => route.byCaller))) {
        const print = this.#callers.fingerprintOf(request);
        sender = print && print + ip;
        const refused = sender && this.#refuseUnverified(sender, checks, target, ip);
        if (refused) return refused;
        identity = (await this.#callers.identify(request, ip, print)).found;
      }
      this.#addCallerChecks(checks, target, identity, ip);
    }
    if (checks.length === 0) return { settle };

    const verdict = await this.#store.decide(checks);
    if (!verdict.admitted && sender && identity) this.#hammering.noteRefusal(sender, identity);
    return this.#conclude(checks, verdict, settle);
  }

  /** Spares the look-up of a caller who is hammering away at a limit. */
  #refuseUnverified(
    sender: string,
    others: readonly Check[],
    target: Target,
    ip: string,
  ): Admission | undefined {
    const identity = this.#hammering.identityOf(sender);
    if (!identity) return undefined;
    const checks = [...others];
    this.#addCallerChecks(checks, target, identity, ip);
    const verdict = this.#store.knownRefusal(checks);
    return verdict && this.#conclude(checks, verdict);
  }

  #addCallerChecks(checks: Check[], target: Target, identity: Identity | undefined, ip: string): void {
    const { endpoint, routes, general } = target;
    const caller = this.#rules.caller(identity, ip);
    if (general) addChecks(checks, caller.meters, caller.subject);
    if (endpoint) addChecks(checks, this.#rules.credentialIp, ip);
    if (endpoint?.mail || routes.some((route) => route.mail)) addChecks(checks, this.#rules.mailIp, ip);
    for (const route of routes) addChecks(checks, route.meters, route.byCaller ? caller.subject : ip);
  }

  #conclude(checks: readonly Check[], verdict: Verdict, settle?: Settle): Admission {
    this.#observer?.decided(checks, verdict);
    this.#reportExceeded(checks, verdict);
    const headers = this.#sendsHeaders ? rateLimitHeaders(checks, verdict) : undefined;
    return verdict.admitted
      ? { headers, settle }
      : { refusal: tooManyRequests(longestWait(checks, verdict), headers) };
  }

  /** A shadow rule is reported only when it would have made the difference. */
  #reportExceeded(checks: readonly Check[], { admitted, left, waitMs }: Verdict): void {
    if (!left.includes(EXCEEDED)) return;
    checks.forEach(({ meter, key }, index) => {
      if (left[index] !== EXCEEDED || meter.shadow !== admitted) return;
      const retryAfter = wholeSeconds(waitMs[index] ?? 0);
      this.#report({ type: admitted ? "shadow-refused" : "refused", rule: meter.rule, key, retryAfter });
    });
  }
}
