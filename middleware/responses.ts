import { setTimeout as sleep } from "node:timers/promises";
import type { Check, Verdict } from "./store/meter.ts";

export type HeaderList = [name: string, value: string][];

/** Lets a client that is still sending read the answer before its connection is reset. */
export const LINGER_MS = 500;

/** Rules about an account stay out of headers, which would show a stranger its activity. */
const PRIVATE_RULES = new Set(["credentialAccount", "lockout"]);

/** The one 429. It names no rule, so a locked account looks like any other wait. */
export function tooManyRequests(waitMs: number, headers: HeaderList = []): Response {
  const retryAfter = wholeSeconds(waitMs);
  const message = `Too many requests. Try again in ${inWords(retryAfter)}.`;
  const body = { error: "too_many_requests", message, retryAfter };
  return refusal(429, body, [["Retry-After", String(retryAfter)], ...headers]);
}

/** No wait would help, so it has no `Retry-After`. */
export function beyondBudget(): Response {
  return refusal(429, { error: "too_many_requests", message: "This costs more than the whole allowance." });
}

/** The rest of the body is not worth receiving, and would block the connection's next request. */
export function tooLarge(maxBytes: number): Response {
  const message = `The request body is over ${maxBytes} bytes.`;
  return refusal(413, { error: "body_too_large", message }, [["Connection", "close"]]);
}

/** A 413 that is whole at once, and ends late, since its end closes the connection. Any other response is left as it is. */
export async function lingering(response: Response): Promise<Response> {
  if (response.status !== 413) return response;
  const bytes = new Uint8Array(await response.arrayBuffer());
  const body = new ReadableStream({
    start: (stream) => stream.enqueue(bytes),
    pull: (stream) => sleep(LINGER_MS).then(() => stream.close()),
  });
  return withHeaders(new Response(body, response), [["Content-Length", String(bytes.length)]]);
}

export function badBody(message: string): Response {
  return refusal(400, { error: "bad_body", message });
}

export function badHost(): Response {
  return refusal(400, { error: "bad_host", message: "A Host or X-Forwarded header holds a path." });
}

export function denied(): Response {
  return refusal(403, { error: "address_denied", message: "Requests from this address are not accepted." });
}

export function wholeSeconds(ms: number): number {
  return Math.max(1, Math.ceil(ms / 1000));
}

/** draft-ietf-httpapi-ratelimit-headers-08. A rule with several windows is one policy per window. */
export function rateLimitHeaders(checks: readonly Check[], verdict: Verdict): HeaderList {
  const policies: string[] = [];
  const states: string[] = [];
  checks.forEach(({ meter }, index) => {
    if (meter.shadow || meter.kind === "slots" || PRIVATE_RULES.has(meter.rule)) return;
    const window = wholeSeconds(meter.windowMs);
    const several = checks.some(
      (other) => other.meter !== meter && other.meter.kind === meter.kind && other.meter.rule === meter.rule,
    );
    const name = several ? `"${meter.rule}-${window}"` : `"${meter.rule}"`;
    const left = Math.max(0, verdict.left[index] ?? 0);
    policies.push(`${name};q=${meter.limit};w=${window}`);
    states.push(`${name};r=${left};t=${Math.ceil((verdict.waitMs[index] ?? 0) / 1000)}`);
  });
  if (policies.length === 0) return [];
  return [
    ["RateLimit-Policy", policies.join(", ")],
    ["RateLimit", states.join(", ")],
  ];
}

/** Responses from `fetch` and `Response.redirect` have immutable headers, and are copied. */
export function withHeaders(response: Response, headers: HeaderList): Response {
  const append = (target: Response) => {
    for (const [name, value] of headers) target.headers.append(name, value);
    return target;
  };
  try {
    return append(response);
  } catch {
    return response.status < 200 ? response : append(new Response(response.body, response));
  }
}

function refusal(status: number, body: object, headers: HeaderList = []): Response {
  return new Response(JSON.stringify(body), {
    status,
    headers: [["Content-Type", "application/json"], ["Cache-Control", "no-store"], ...headers],
  });
}

function inWords(seconds: number): string {
  const [unit, size] = seconds < 120 ? ["second", 1] : seconds < 7200 ? ["minute", 60] : ["hour", 3600];
  const amount = Math.ceil(seconds / size);
  return `${amount} ${unit}${amount === 1 ? "" : "s"}`;
}
