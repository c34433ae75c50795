import type { IncomingMessage } from "node:http";
import { MAX_BODY_BYTES, MAX_NESTING } from "../credentials/body.ts";
import { LimiterError } from "../errors.ts";
import { peekBody } from "./peek-body.ts";

/** What Express adds, where it is in use. */
export type NodeRequest = IncomingMessage & { originalUrl?: string; body?: unknown };

/** Fetch refuses to build a Request with these methods. */
const FORBIDDEN_METHODS = new Set(["CONNECT", "TRACE", "TRACK"]);

/** The path and query as sent. `originalUrl` still has the prefix that an Express mount strips. */
export function targetOf(incoming: NodeRequest): string {
  const target = (incoming.originalUrl ?? incoming.url ?? "/").replace(
    /^[a-z][a-z0-9+.-]*:\/\/[^/?#\\]*/i,
    "",
  );
  return target.startsWith("/") ? target : `/${target}`;
}

/** Joined as text, since `new URL("//api/x", base)` would take "api" for a host. */
export function urlOf(incoming: NodeRequest): URL {
  const url = new URL(
    `${"encrypted" in incoming.socket ? "https" : "http"}://localhost${targetOf(incoming)}`,
  );
  url.host = incoming.headers.host ?? "";
  return url;
}

/** Undefined if the client goes away while its body is being read. */
export async function toRequest(incoming: NodeRequest, withBody: boolean): Promise<Request | undefined> {
  const { method = "GET" } = incoming;
  const headers = headersOf(incoming);
  const body = withBody && method !== "GET" && method !== "HEAD" ? await bodyOf(incoming, headers) : null;
  return body === undefined ? undefined : requestOf(incoming, headers, body);
}

function headersOf(incoming: NodeRequest): Headers {
  const headers = new Headers();
  for (const [name, value] of Object.entries(incoming.headers)) {
    if (value !== undefined && !name.startsWith(":")) headers.set(name, String(value));
  }
  return headers;
}

/** By default with no body, which is left for the app. */
export function requestOf(
  incoming: NodeRequest,
  headers = headersOf(incoming),
  body: Uint8Array | string | null = null,
): Request {
  const { method = "GET" } = incoming;
  const request = new Request(urlOf(incoming), {
    method: FORBIDDEN_METHODS.has(method) ? "POST" : method,
    headers,
    body,
  });
  return Object.assign(request, { ip: incoming.socket.remoteAddress });
}

async function bodyOf(
  incoming: NodeRequest,
  headers: Headers,
): Promise<Uint8Array | string | null | undefined> {
  if (!incoming.readableDidRead) {
    return Number(headers.get("content-length")) > MAX_BODY_BYTES ? null : peekBody(incoming, MAX_BODY_BYTES);
  }
  const { body } = incoming;
  if (body === undefined) {
    throw new LimiterError(
      "BODY_ALREADY_READ",
      "A credential request's body was read before the limiter saw it, and is not in req.body.",
      "Mount the limiter ahead of whatever reads the body.",
    );
  }
  // A body parser has been here first, and has already undone any compression.
  headers.delete("content-encoding");
  if (typeof body === "string" || body instanceof Uint8Array) return body;
  // The body itself is one level, and one more must be left for the limiter to refuse.
  const shallow = cutAt(MAX_NESTING + 2, body);
  if (/x-www-form-urlencoded/i.test(headers.get("content-type") ?? "")) {
    headers.set("content-type", "application/x-www-form-urlencoded");
    return toForm(shallow ?? {});
  }
  headers.set("content-type", "application/json");
  return JSON.stringify(shallow);
}

/** Writing out a body thousands of levels deep would overflow the stack. */
function cutAt(depth: number, value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (depth === 0) return null;
  if (Array.isArray(value)) return value.map((inner) => cutAt(depth - 1, inner));
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, cutAt(depth - 1, inner)]));
}

/** A parser turns a repeated key into a list, which Better Auth's Node handler turns back into a repeated key. */
function toForm(body: object): string {
  const pairs = Object.entries(body).flatMap(([name, values]) =>
    [values]
      .flat(Infinity)
      .map((value): [string, string] => [name, typeof value === "string" ? value : JSON.stringify(value)]),
  );
  return new URLSearchParams(pairs).toString();
}

/**
 * Adapters behind this one build a URL by joining these headers to the path, so one that holds
 * `/api/auth/sign-in/email?` would send the request to an endpoint that the limiter never saw.
 */
export function hidesPathInOrigin({ headers }: IncomingMessage): boolean {
  return /[/\\?#]/.test(
    `${headers.host}${headers[":authority"]}${headers["x-forwarded-host"]}${headers["x-forwarded-proto"]}`,
  );
}
