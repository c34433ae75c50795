import type { IncomingMessage } from "node:http";
import type { Redis } from "ioredis";
import { authCalls } from "./auth-calls.ts";
import { BRIDGE, type Bridge } from "./bridge.ts";
import type { CostOptions, PlanOption, Subject } from "./budgets/arguments.ts";
import { Budgets } from "./budgets/budgets.ts";
import type { Hold, Slot, Taken } from "./budgets/results.ts";
import { readConfig } from "./config.ts";
import type { Account } from "./credentials/account.ts";
import { readEnv } from "./env.ts";
import { createReporter } from "./events.ts";
import { type Admission, Gate } from "./gate.ts";
import { holdingSlots } from "./hold-slots.ts";
import { ClientCounts } from "./monitor/client-counts.ts";
import { TopRefused } from "./monitor/top.ts";
import { listenerFor, watched } from "./monitor/watch.ts";
import { offerToServers, withdrawFromServers } from "./node/servers.ts";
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
import { Receipts } from "./receipts.ts";
import { RefusalLog } from "./refusal-log.ts";
import { limitBody, unlessTooLarge } from "./request/body-limit.ts";
import { addressSource } from "./request/client-address.ts";
import { markFetchesTo } from "./request/own-calls.ts";
import { pathOf } from "./request/path.ts";
import { Scope, type Target } from "./request/scope.ts";
import { inScopeOf, requestScope } from "./request-scope.ts";
import { lingering } from "./responses.ts";
import { openStores } from "./store/open.ts";
import { Visits } from "./visits.ts";
import { watchResponse } from "./watch-response.ts";

export interface Limiter {
  /** Answers with a refusal, or calls `next` and learns from its response: lockout and device cookies need this. */
  handle(request: Request, next: (request: Request) => Response | Promise<Response>): Promise<Response>;
  /** The refusal, or undefined if the request may go on. It sees no outcome, sets no cookie and keeps no slot. */
  guard(request: Request): Promise<Response | undefined>;
  /**
   * Charges one of `limits.budgets`, if the cost fits.
   *
   * @example
   * const taken = await limiter.take("chat", user.id);
   * if (!taken.ok) return taken.response();
   */
  take(budget: string, subject: Subject, options?: CostOptions): Promise<Taken>;
  /** Charges an estimate, for a cost that is known only afterwards. A hold that is never settled stays charged. */
  reserve(budget: string, subject: Subject, options?: CostOptions): Promise<Hold>;
  /**
   * Takes a slot of a budget that has `concurrent`.
   *
   * @example
   * await using slot = await limiter.acquire("exports", user.id);
   */
  acquire(budget: string, subject: Subject, options?: PlanOption): Promise<Slot>;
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
  /** Releases its slots, and closes the connection, unless it was passed in. Without Valkey, a new limiter then counts from zero. */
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
  const top = new TopRefused(options.clock ?? Date.now);
  const report = createReporter(options.onEvent, listener ? [refusals, top] : [refusals], counters);
  const config = { ...readConfig(options, report), observer: counters };
  const source = addressSource(config.env, options.socketAddress);
  const scope = new Scope(config.limits, config.authBasePath);
  scope.serveUnder(options.basePath ?? /^(.*)\/api\/auth$/.exec(config.authBasePath)?.[1] ?? "");
  const stores = openStores(options, config, report);
  const gate = new Gate(options, config, source, stores, report);
  const budgets = new Budgets(config, gate.rules.users, stores, report);
  const probe = createProber(config, source, stores.rules);
  counters?.declare(config.limits);
  const unwatch = listener?.watch(
    watched(config, stores, new ClientCounts(config, { routes: scope.routes, budgets }, gate, stores), top),
    report,
  );
  const visits = new Visits();
  const receipts = new Receipts(source.header);

  function admit(request: Request, target: Target | undefined, isWatched: boolean) {
    // Like a refusal, the probe's answer is sent in place of the app's.
    const probed = target && probe(request);
    if (probed) return probed.then((refusal): Admission => ({ refusal }));
    return target?.isAuth ? admitToAuth(request, target, isWatched) : gate.admit(request, target, isWatched);
  }

  async function admitToAuth(request: Request, target: Target, isWatched: boolean) {
    const admission = await gate.admit(request, target, isWatched);
    if (!admission.refusal) receipts.issue(request, target);
    return admission;
  }

  const bridge: Bridge = {
    basePath: config.authBasePath,
    clientIpHeader: source.header,
    port: Number(readEnv(config.env, "PORT")) || undefined,
    isBehindEdge: readEnv(config.env, "EDGE_SECRET") !== undefined,
    scope,
    get screensEveryRequest() {
      return gate.screensEveryRequest;
    },
    visits,
    admit,
    vouch: (request, account) => gate.attempts.vouch(request, account),
    recognize: (request, session) => gate.attempts.recognize(request, session),
    resolveAccountsWith(resolver) {
      gate.accounts.resolver = resolver;
    },
    normalizeUsernamesWith(normalize) {
      gate.accounts.normalizeUsername = normalize;
    },
    report,
    ...authCalls({ scope, basePath: config.authBasePath, gate, visits, receipts, hash: config.hash }),
  };
  if (bridge.port) {
    markFetchesTo(bridge.port);
    offerToServers(bridge);
  }

  function targetOf(request: Request): Target | undefined {
    const { method, url } = request;
    const isUpgrade = method === "GET" && request.headers.get("upgrade")?.toLowerCase() === "websocket";
    if (isUpgrade && requestScope.getStore()?.isHandshake) return undefined;
    return scope.targetOf(method, pathOf(url), isUpgrade);
  }

  function admitWithBody(request: Request, target: Target | undefined, isWatched: boolean) {
    const refusal = target && limitBody(request, target.maxBodyBytes ?? scope.maxBodyBytes);
    return refusal ? { refusal } : admit(request, target, isWatched);
  }

  const limiter: Limiter = {
    client: stores.client,
    ready: () => stores.ready,
    take: budgets.take,
    reserve: budgets.reserve,
    acquire: budgets.acquire,

    async close() {
      refusals.flush();
      unwatch?.();
      withdrawFromServers(bridge);
      await stores.close();
    },

    async handle(request, next) {
      const target = targetOf(request);
      if (!target && !gate.screensEveryRequest) return inScopeOf(request, next);
      const earlier = visits.of(request);
      if (earlier?.stage === "watched") return inScopeOf(request, next);
      const admission: Admission =
        earlier?.stage === "guarded" ? earlier.admission : await admitWithBody(request, target, true);
      if (admission.refusal) return lingering(admission.refusal);
      const visit = visits.begin(request, admission, "watched");
      try {
        const { attempt, headers, release } = admission;
        const serve = () => unlessTooLarge(request, () => inScopeOf(request, next));
        const answer = () => (attempt || headers ? watchResponse(admission, serve) : serve());
        return await (release ? holdingSlots(request, release, answer) : answer());
      } finally {
        visit.stage = "over";
      }
    },

    async guard(request) {
      const target = targetOf(request);
      if ((!target && !gate.screensEveryRequest) || visits.of(request)?.stage === "watched") return undefined;
      const admission = await admitWithBody(request, target, false);
      visits.begin(request, admission, admission.refusal ? "over" : "guarded");
      return admission.refusal;
    },

    async reportSignIn(request, result) {
      checkArgument("reportSignIn", result, SIGN_IN_RESULT);
      // Next.js hands a route a Request of its own making, and a Server Action none.
      const visit = visits.of(request) ?? visits.of(requestScope.getStore()?.request ?? request);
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
