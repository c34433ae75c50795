import type { Redis } from "ioredis";
import { attemptOf, BRIDGE, type Bridge } from "./bridge.ts";
import { readConfig } from "./config.ts";
import type { Endpoint } from "./credentials/endpoints.ts";
import { createReporter } from "./events.ts";
import { type Admission, Gate } from "./gate.ts";
import { Budgets } from "./monitor/budgets.ts";
import { listenerFor, watched } from "./monitor/watch.ts";
import { checkOptions, LIMITER_OPTIONS, type LimiterOptions } from "./options.ts";
import { createProber } from "./probe.ts";
import { RefusalLog } from "./refusal-log.ts";
import { addressSource } from "./request/client-address.ts";
import { pathOf } from "./request/path.ts";
import { Scope, type Target } from "./request/scope.ts";
import { withHeaders } from "./responses.ts";
import { isRecord } from "./settings/shapes.ts";
import { openStores } from "./store/open.ts";

export interface Limiter {
  /** Answers with a refusal, or calls `next` and learns from its response: lockout and device cookies need this. */
  handle(request: Request, next: (request: Request) => Response | Promise<Response>): Promise<Response>;
  /** The refusal, or undefined if the request may go on. It sees no outcome and sets no cookie. */
  guard(request: Request): Promise<Response | undefined>;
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
    watched(config, stores.client, new Budgets(config, scope.routes, gate.accounts, stores)),
    report,
  );
  const charged = new WeakMap<Request, { endpoint: Endpoint; admission: Admission }>();

  function admit(request: Request, target: Target | undefined): Promise<Admission> {
    const probed = target && probe(request);
    // Like a refusal, the answer is sent in place of the app's.
    if (probed) return probed.then((refusal) => ({ refusal }));
    const endpoint = target?.endpoint;
    if (!endpoint) return gate.admit(request, target);
    return gate.admit(request, target).then((admission) => {
      if (!admission.refusal) charged.set(request, { endpoint, admission });
      return admission;
    });
  }

  const bridge: Bridge = {
    basePath: config.authBasePath,
    clientIpHeader: source.header,
    screensEveryRequest,
    targetOf: (method, path) => scope.targetOf(method, path),
    admit,
    vouch: (request, account) => gate.attempts.cookieFor(request, [], account),
    resolveAccountsWith(resolver) {
      gate.accounts.resolver = resolver;
    },
    async charge(request, { path, body, method }) {
      const targets = (method ? [method] : ["POST", "GET"]).map((verb) =>
        scope.targetOf(verb, config.authBasePath + path),
      );
      const target = targets.find((candidate) => candidate?.endpoint);
      if (!target) return undefined;
      const earlier = charged.get(request);
      if (earlier && earlier.endpoint.path === target.endpoint?.path) {
        charged.delete(request);
        return attemptOf(earlier.admission);
      }
      return attemptOf(await gate.admit(request, target, isRecord(body) ? body : {}));
    },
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
      const admission = await admit(request, target);
      if (admission.refusal) return admission.refusal;
      return admission.settle || admission.headers ? finish(admission, () => next(request)) : next(request);
    },

    async guard(request) {
      const target = scope.targetOf(request.method, pathOf(request.url));
      return target || screensEveryRequest ? (await admit(request, target)).refusal : undefined;
    },

    clientAddress(request) {
      const address = source.read(request);
      return typeof address === "string" ? undefined : address.text;
    },
  };
  return Object.assign(limiter, { [BRIDGE]: bridge });
}

async function finish(admission: Admission, next: () => Response | Promise<Response>): Promise<Response> {
  const attempt = attemptOf(admission);
  let response: Response;
  try {
    response = await next();
  } catch (thrown) {
    // Several frameworks let a handler throw its 401, as a Response or as an error with a status.
    const status = isRecord(thrown) ? Number(thrown.statusCode ?? thrown.status) : Number.NaN;
    if (status >= 400) await attempt.settle({ status });
    throw thrown;
  }
  const cookie = await attempt.settle({ status: response.status });
  const headers = admission.headers ?? [];
  return withHeaders(response, cookie ? [...headers, ["Set-Cookie", cookie]] : headers);
}
