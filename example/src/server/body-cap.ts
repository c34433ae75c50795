import type { IncomingMessage, ServerResponse } from "node:http";
import type { ServerMiddleware } from "srvx";

export const MAX_BODY_BYTES = 1024 * 1024;
const DISCARD_FOR_MS = 5_000;

export function bodyTooLarge(): Response {
  const message = `The request body is over ${MAX_BODY_BYTES} bytes. Send less.`;
  return Response.json({ error: "body_too_large", message }, { status: 413 });
}

/** Refuses a declared length unread. srvx cuts off a body of undeclared length as it streams in. */
export const refuseLongBodies: ServerMiddleware = (request, next) =>
  Number(request.headers.get("content-length")) > MAX_BODY_BYTES ? bodyTooLarge() : next();

export function isBodyTooLarge(error: unknown): boolean {
  return error instanceof Error && "code" in error && error.code === "ERR_BODY_TOO_LARGE";
}

/**
 * A body that was refused halfway blocks its connection, and the edge may send somebody else's request
 * down it next. Closing at once could cost the sender the refusal, so the rest is thrown away, briefly.
 */
export function discardUnreadBody(request: IncomingMessage, response: ServerResponse): void {
  response.once("finish", () => {
    if (request.complete) return;
    const { socket } = request;
    request.removeAllListeners("data").resume();
    setTimeout(() => request.complete || socket.destroy(), DISCARD_FOR_MS).unref();
  });
}
