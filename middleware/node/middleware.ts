import type { IncomingMessage, ServerResponse } from "node:http";
import { finished } from "node:stream";
import { type Bridge, bridgeOf } from "../bridge.ts";
import type { Limiter } from "../limiter.ts";
import type { Target } from "../request/scope.ts";
import { badHost, LINGER_MS } from "../responses.ts";
import { limitIncomingBody } from "./body-limit.ts";
import { findTarget } from "./find-target.ts";
import { claimServer, offerToServers, serverOf } from "./servers.ts";
import { hidesPathInOrigin, toRequest } from "./to-request.ts";
import { watchOutgoing } from "./watch-outgoing.ts";

type Next = (error?: unknown) => void;
type Refuse = typeof sendRefusal;

/**
 * The limiter as middleware for Express, Connect or plain `node:http`. It is the full form: it sees the
 * response's status and sets device cookies. If `next` gets an error, the request must not be served.
 *
 * @example
 * app.use(nodeLimiter(createLimiter()));
 */
export function nodeLimiter(
  limiter: Limiter,
): (request: IncomingMessage, response: ServerResponse, next: Next) => void {
  return limitIncoming(bridgeOf(limiter), sendRefusal);
}

export function limitIncoming(bridge: Bridge, refuse: Refuse): ReturnType<typeof nodeLimiter> {
  offerToServers(bridge);
  let hasRealSockets = false;
  return (incoming, outgoing, next) => {
    // Nuxt's `$fetch` makes up a socket with the address "". On Bun or a serverless host, Nuxt does so for clients too.
    hasRealSockets ||= Boolean(incoming.socket.remoteAddress);
    const isInProcess = hasRealSockets && incoming.socket.remoteAddress === "";
    const server = serverOf(incoming.socket);
    if (server) claimServer(server, bridge);
    if (hidesPathInOrigin(incoming)) return void refuse(badHost(), incoming, outgoing).catch(next);
    const target = findTarget(bridge, incoming);
    const oversized = limitIncomingBody(
      incoming,
      outgoing,
      target?.maxBodyBytes ?? bridge.scope.maxBodyBytes,
    );
    if (oversized) return void refuse(oversized, incoming, outgoing).catch(next);
    if (!target && !bridge.screensEveryRequest) return next();
    // Between two mounts, the app may have rewritten the URL to that of a credential endpoint.
    const earlier = bridge.visits.of(incoming)?.admission;
    if (earlier && earlier.attempt?.endpoint.path === target?.endpoint?.path) return next();
    admit(bridge, target, incoming, outgoing, { refuse, isInProcess }).then(
      (admitted) => admitted && next(),
      next,
    );
  };
}

async function admit(
  bridge: Bridge,
  target: Target | undefined,
  incoming: IncomingMessage,
  outgoing: ServerResponse,
  { refuse, isInProcess }: { refuse: Refuse; isInProcess: boolean },
): Promise<boolean> {
  const request = await toRequest(incoming, target?.endpoint !== undefined);
  if (!request) return false;
  const admission = await bridge.admit(Object.assign(request, { isInProcess }), target, true);
  const { refusal, headers = [], attempt, release } = admission;
  if (refusal) {
    await refuse(refusal, incoming, outgoing);
    return false;
  }
  // The client may have left while the store was deciding.
  if (release) finished(outgoing, release);
  for (const [name, value] of headers) outgoing.appendHeader(name, value);
  if (attempt) watchOutgoing(outgoing, attempt);
  if (target) bridge.visits.begin(incoming, admission, "watched");
  return true;
}

export async function sendRefusal(
  refusal: Response,
  incoming: IncomingMessage,
  outgoing: ServerResponse,
): Promise<void> {
  const body = await refusal.text();
  outgoing.statusCode = refusal.status;
  for (const [name, value] of refusal.headers) outgoing.setHeader(name, value);
  incoming.resume();
  if (refusal.status !== 413 || incoming.complete) return void outgoing.end(body);
  // Ending the response closes the connection. With a body still arriving, that resets it, and the edge answers 502.
  outgoing.setHeader("Content-Length", Buffer.byteLength(body)).write(body);
  setTimeout(() => outgoing.end(), LINGER_MS);
}
