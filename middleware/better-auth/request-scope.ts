import { AsyncLocalStorage } from "node:async_hooks";

/** The request on whose behalf `auth.api.*` is being called. */
export interface RequestScope {
  readonly request: Request;
  /** Set when such a call is refused, since the app may catch the error or the framework answer 200 with it. */
  refusal?: Response;
}

// A bundler or a hot reload may load this file twice.
const KEY = Symbol.for("firsthop.request-scope.1");
const shared = globalThis as { [KEY]?: AsyncLocalStorage<RequestScope> };
shared[KEY] ??= new AsyncLocalStorage();

export const requestScope = shared[KEY];
