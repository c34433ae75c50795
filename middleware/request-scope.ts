import { AsyncLocalStorage } from "node:async_hooks";
import { processWide } from "./process-wide.ts";

/** The request on whose behalf `auth.api.*` is being called. */
export interface RequestScope {
  readonly request: Request;
  /** Set when such a call is refused, since the app may catch the error or the framework answer 200 with it. */
  refusal?: Response;
}

export const requestScope = processWide("request-scope.1", () => new AsyncLocalStorage<RequestScope>());
