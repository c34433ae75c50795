import type { IncomingMessage } from "node:http";
import type { Bridge } from "../bridge.ts";
import { pathOf } from "../request/path.ts";
import type { Target } from "../request/scope.ts";
import { targetOf, urlOf } from "./to-request.ts";

/** Express routes on the path as sent, and a Fetch handler behind it on the path with dot segments resolved. */
export function findTarget(bridge: Bridge, incoming: IncomingMessage, isUpgrade = false): Target | undefined {
  const { method = "GET" } = incoming;
  const path = pathOf(targetOf(incoming));
  // Under a prefix, such as Nuxt's `app.baseURL`, the framework has taken that off `url`.
  const asMounted = () => bridge.scope.targetOf(method, pathOf(incoming.url ?? "/"), isUpgrade);
  const asSent =
    bridge.scope.targetOf(method, path, isUpgrade) ?? ("originalUrl" in incoming ? asMounted() : undefined);
  if (asSent?.endpoint || !/[.%\\]/.test(path)) return asSent;
  const resolved = bridge.scope.targetOf(method, urlOf(incoming).pathname, isUpgrade);
  return resolved?.endpoint || !asSent ? resolved : asSent;
}
