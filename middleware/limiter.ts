import type { IncomingMessage } from "node:http";
import type { Redis } from "ioredis";
import { BRIDGE, type Bridge } from "./bridge.ts";
import { readConfig } from "./config.ts";
import type { Account } from "./credentials/accounts.ts";
import { directCalls } from "./direct-calls.ts";
import { createReporter } from "./events.ts";
import { type Admission, Gate } from "./gate.ts";
import { Budgets } from "./monitor/budgets.ts";
import { listenerFor, watched } from "./monitor/watch.ts";
import {
  ACCOUNT_NAMES,
  checkArgument,
  checkOptions,
  LIMITER_OPTIONS,
  type LimiterOptions,
  SIGN_IN_RESULT,
  type SignInResult,
} from "./options.ts";
import { createProber } from "./probe.ts";
import { RefusalLog } from "./refusal-log.ts";
import { addressSource } from "./request/client-address.ts";
import { pathOf } from "./request/path.ts";
import { Scope, type Target } from "./request/scope.ts";
import { openStores } from "./store/open.ts";
import { Visits } from "./visits.ts";
import { watchResponse } from "./watch-response.ts";

export interface Limiter {
  /** Answers with a refusal, or calls `next` and learns from its response: lockout and device cookies need this. */
  handle(request: Request, next: (request: Request) => Response | Promise<Response>): Promise<Response>;
  /** The refusal, or undefined if the request may go on. It sees no outcome and sets no cookie. */
  guard(request: Request): Promise<Response | undefined>;
  /**
   * Says how a sign-in on one of the app's own routes went, where its status does not tell. Call it before answering.
   *
   * @example
   * await limiter.reportSignIn(request, user ? "success" : "failure");
   */
  reportSignIn(request: Request | IncomingMessage, result: SignInResult): Promise<void>;
  /** Revokes an account's device cookies. Call it when a password changes; the Better Auth plugin does. */
  forgetDevices(account: Omit<Account, "user">): Promise<void>;
  /** The client's address, if the limiter believes it. */
  clientAddress(request: Request): string | undefined;
  /** Resolves when the first attempt to reach Valkey has succeeded or failed. */
  ready(): Promise<void>;
  /** Closes the connection, unless it was passed in. Without Valkey, a new limiter then counts from zero. */
  close(): Promise<void>;
  /** The connection in use; undefined without Valkey. */
  readonly client: Redis | undefined;
}

/**
 * Builds a limiter from its options and the environment, and throws a `LimiterError` if either is unsound.
 *
 * @example
 * const limiter = createLimiter({ limits: { writeIp: { limit: 100, window: "60s" } } });
 * export default { fetch: (request: Request) => limiter.handle(request, app.fetch) };
 */
export function createLimiter(options: LimiterOptions = {}): Limiter {
  checkOptions("createLimiter", options, LIMITER_OPTIONS);
  const refusals = new RefusalLog();
  const listener = listenerFor(options.env ?? process.env);
  const counters = listener?.counters;
  const report = createReporter(options.onEvent, refusals, counters);
  const config = { ...readConfig(options, report), observer: counters };
  const source = addressSource(config.env, options.socketAddress);
  const scope = new Scope(config.limits.routes, config.authBasePath);
  const stores = openStores(options, config, report);
  const gate = new Gate(options, config, source, stores, report);
  const { screensEveryRequest } = gate;
  const probe = createProber(config, source, stores.rules);
  counters?.declare(config.limits);
  const unwatch = listener?.watch(
    watched(config, stores.client, new Budgets(config, scope.routes, gate, stores)),
    report,
  );
  const visits = new Visits();

  function admit(request: Request, target: Target | undefined, isWatched: boolean) {
    // Like a refusal, the probe's answer is sent in place of the app's.
    const probed = target && probe(request);
    return probed?.then((refusal): Admission => ({ refusal })) ?? gate.admit(request, target, isWatched);
  }

  const bridge: Bridge = {
    basePath: config.authBasePath,
    clientIpHeader: source.header,
    screensEveryRequest,
    visits,
    targetOf: (method, path, isUpgrade) => scope.targetOf(method, path, isUpgrade),
    admit,
    vouch: (request, account) => gate.attempts.vouch(request, account),
    resolveAccountsWith(resolver) {
      gate.accounts.resolver = resolver;
    },
    normalizeUsernamesWith(normalize) {
      gate.accounts.normalizeUsername = normalize;
    },
    charge: directCalls(scope, config.authBasePath, gate, visits),
  };

  const limiter: Limiter = {
    client: stores.client,
    ready: () => stores.ready,

    async close() {
      refusals.flush();
      unwatch?.();
      stores.close();
    },

    async handle(request, next) {
      const target = scope.targetOf(request.method, pathOf(request.url));
      if (!target && !screensEveryRequest) return next(request);
      const earlier = visits.of(request);
      if (earlier?.stage === "watched") return next(request);
      const admission = earlier?.stage === "guarded" ? earlier.admission : await admit(request, target, true);
      if (admission.refusal) return admission.refusal;
      const visit = visits.begin(request, admission, "watched");
      try {
        const isPlain = !admission.attempt && !admission.headers;
        return await (isPlain ? next(request) : watchResponse(admission, () => next(request)));
      } finally {
        visit.stage = "over";
      }
    },

    async guard(request) {
      const target = scope.targetOf(request.method, pathOf(request.url));
      if ((!target && !screensEveryRequest) || visits.of(request)?.stage === "watched") return undefined;
      const admission = await admit(request, target, false);
      visits.begin(request, admission, admission.refusal ? "over" : "guarded");
      return admission.refusal;
    },

    async reportSignIn(request, result) {
      checkArgument("reportSignIn", result, SIGN_IN_RESULT);
      const visit = visits.of(request);
      if (!visit?.admission.attempt) report({ type: "report-ignored" });
      await visit?.admission.attempt?.report(result);
    },

    async forgetDevices(account) {
      checkArgument("forgetDevices", account, ACCOUNT_NAMES);
      await gate.attempts.forgetDevices(account);
    },

    clientAddress(request) {
      const address = source.read(request);
      return typeof address === "string" ? undefined : address.text;
    },
  };
  return Object.assign(limiter, { [BRIDGE]: bridge });
}
