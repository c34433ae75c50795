import { AsyncLocalStorage } from "node:async_hooks";
import { processWide } from "./process-wide.ts";

/** The request on whose behalf the app is calling `auth.api.*`, or its own routes. */
export interface RequestScope {
  readonly request: Request;
  /** Where `request` is the app's call to itself: the one that came from outside. */
  readonly visitor?: Request | undefined;
  /** It is a WebSocket handshake, which the server has had charged already. */
  readonly isHandshake?: boolean;
  /** Set when a call to `auth.api.*` is refused, since the app may catch the error or the framework answer 200 with it. */
  refusal?: Response;
}

export const requestScope = processWide("request-scope.1", () => new AsyncLocalStorage<RequestScope>());

export function visitorInScope(): Request | undefined {
  const scope = requestScope.getStore();
  return scope?.visitor ?? scope?.request;
}

export function inScopeOf<T>(request: Request, next: (request: Request) => T): T {
  if (requestScope.getStore()?.request === request) return next(request);
  return requestScope.run({ request, visitor: visitorInScope() }, next, request);
}
