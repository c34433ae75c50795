import type { IncomingMessage, ServerResponse } from "node:http";
import { type Bridge, bridgeOf } from "../bridge.ts";
import type { Settle } from "../credentials/attempts.ts";
import type { Limiter } from "../limiter.ts";
import { pathOf } from "../request/path.ts";
import type { Target } from "../request/scope.ts";
import { badHost } from "../responses.ts";
import { hidesPathInOrigin, targetOf, toRequest, urlOf } from "./to-request.ts";

type Next = (error?: unknown) => void;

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
  const bridge = bridgeOf(limiter);
  return (incoming, outgoing, next) => {
    if (hidesPathInOrigin(incoming)) return void refuse(badHost(), incoming, outgoing).catch(next);
    const target = findTarget(bridge, incoming);
    if (!target && !bridge.screensEveryRequest) return next();
    admit(bridge, target, incoming, outgoing).then((admitted) => admitted && next(), next);
  };
}

/** Express routes on the path as sent, and a Fetch handler behind it on the path with dot segments resolved. */
function findTarget(bridge: Bridge, incoming: IncomingMessage): Target | undefined {
  const { method = "GET" } = incoming;
  const path = pathOf(targetOf(incoming));
  const asSent = bridge.targetOf(method, path);
  if (asSent?.endpoint || !/[.%\\]/.test(path)) return asSent;
  const resolved = bridge.targetOf(method, urlOf(incoming).pathname);
  return resolved?.endpoint || !asSent ? resolved : asSent;
}

async function admit(
  bridge: Bridge,
  target: Target | undefined,
  incoming: IncomingMessage,
  outgoing: ServerResponse,
): Promise<boolean> {
  const request = await toRequest(incoming, target?.endpoint !== undefined);
  if (!request) return false;
  const { refusal, headers = [], settle } = await bridge.admit(request, target);
  if (refusal) {
    await refuse(refusal, incoming, outgoing);
    return false;
  }
  for (const [name, value] of headers) outgoing.appendHeader(name, value);
  if (settle) settleOnHead(outgoing, settle);
  return true;
}

async function refuse(refusal: Response, incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
  const body = await refusal.text();
  outgoing.statusCode = refusal.status;
  for (const [name, value] of refusal.headers) outgoing.setHeader(name, value);
  // The rest of an oversized body is not worth receiving.
  if (refusal.status === 413) outgoing.setHeader("Connection", "close");
  outgoing.end(body);
  incoming.resume();
}

/** Every way of answering passes through `writeHead`, the last moment at which a cookie can be added. */
function settleOnHead(outgoing: ServerResponse, settle: Settle): void {
  const writeHead = outgoing.writeHead as (...args: unknown[]) => ServerResponse;
  outgoing.writeHead = (status: number, ...rest: unknown[]) => {
    const { cookie } = settle({ status });
    if (!cookie) return writeHead.call(outgoing, status, ...rest);
    // Headers passed to writeHead replace those set earlier, so they go in before the cookie.
    const given = headerPairs(rest.find((argument) => typeof argument === "object"));
    for (const [name] of given) outgoing.removeHeader(name);
    for (const [name, value] of given) outgoing.appendHeader(name, value);
    outgoing.appendHeader("Set-Cookie", cookie);
    return writeHead.call(outgoing, status, ...rest.filter((argument) => typeof argument === "string"));
  };
}

/** `writeHead` takes an object, a list of pairs, or names and values in one flat list. */
function headerPairs(headers: object | null | undefined): [string, string | string[]][] {
  if (!Array.isArray(headers)) return Object.entries(headers ?? {});
  if (Array.isArray(headers[0])) return headers;
  return headers.flatMap((name, index) =>
    index % 2 === 0 ? [[name, headers[index + 1]] as [string, string]] : [],
  );
}
