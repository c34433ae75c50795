import type { IncomingMessage } from "node:http";
import type { Bridge } from "../bridge.ts";
import { pathOf } from "../request/path.ts";
import type { Target } from "../request/scope.ts";
import { targetOf, urlOf } from "./to-request.ts";

/** Express routes on the path as sent, and a Fetch handler behind it on the path with dot segments resolved. */
export function findTarget(bridge: Bridge, incoming: IncomingMessage, isUpgrade = false): Target | undefined {
  const { method = "GET" } = incoming;
  const path = pathOf(targetOf(incoming));
  const asSent = bridge.scope.targetOf(method, path, isUpgrade);
  if (asSent?.endpoint || !/[.%\\]/.test(path)) return asSent;
  const resolved = bridge.scope.targetOf(method, urlOf(incoming).pathname, isUpgrade);
  return resolved?.endpoint || !asSent ? resolved : asSent;
}
