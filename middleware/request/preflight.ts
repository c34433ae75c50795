import type { Target } from "./scope.ts";

/** A browser's preflight has none of these, so a request that does is at best dressed as one. */
const NEVER_SENT = ["authorization", "cookie", "x-api-key", "transfer-encoding"];

/** For an OPTIONS request. */
export function isPreflight({ headers }: Request): boolean {
  return (
    headers.has("origin") &&
    headers.has("access-control-request-method") &&
    !NEVER_SENT.some((name) => headers.has(name)) &&
    !Number(headers.get("content-length"))
  );
}

/** A preflight must not spend what the request after it needs. Only a route that names OPTIONS counts it. */
export function forPreflight({ routes }: Target): Target | undefined {
  const named = routes.filter(({ namesOptions }) => namesOptions);
  return named.length > 0 ? { endpoint: undefined, routes: named, general: false } : undefined;
}
