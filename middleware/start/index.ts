import { bridgeOf } from "../bridge.ts";
import type { Limiter } from "../limiter.ts";
import { type RequestScope, requestScope } from "../request-scope.ts";

interface MiddlewareCall {
  request: Request;
  handlerType: "serverFn" | "router";
  next(): { response: Response } | Promise<{ response: Response }>;
}

/**
 * The limiter as TanStack Start request middleware. Pass it to `.server()` in your own source, where
 * Start's compiler will keep it, and the limiter with it, out of the browser's bundle.
 *
 * @example
 * const rateLimit = createMiddleware().server(limitRequests(limiter));
 * export const startInstance = createStart(() => ({ requestMiddleware: [rateLimit, csrf] }));
 */
export function limitRequests(limiter: Limiter): (call: MiddlewareCall) => Promise<Response> {
  // Fails at start-up if given anything else.
  bridgeOf(limiter);

  return async ({ request, handlerType, next }) => {
    const scope: RequestScope = { request };
    let admitted = false;
    let response: Response;
    try {
      response = await requestScope.run(scope, limiter.handle, request, () => {
        admitted = true;
        return Promise.resolve(next()).then((result) => result.response);
      });
    } catch (error) {
      throw scope.refusal ?? error;
    }
    // A server function's caller rejects with a thrown Response, but takes a returned one for a result.
    if (!admitted) throw response;
    const showsOwnRefusal = handlerType === "router" && response.status === scope.refusal?.status;
    if (scope.refusal && !showsOwnRefusal) throw scope.refusal;
    return response;
  };
}
