import type { ServerMiddleware } from "srvx";

export const MAX_BODY_BYTES = 1024 * 1024;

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
