/** How `firsthop verify` sees the limiter from outside, without spending anyone's budget. */
import type { Config } from "./config.ts";
import { readEnv } from "./env.ts";
import type { AddressSource } from "./request/client-address.ts";
import { tooManyRequests } from "./responses.ts";
import { issueToken, keyedHash, readToken } from "./signing.ts";
import { addChecks, longestWait, type Store, windowMeters } from "./store/meter.ts";

export const PROBE_HEADER = "x-firsthop-probe";
/** For each token. */
export const PROBE_BUDGET = { limit: 3, window: "60s" } as const;

export interface ProbeAnswer {
  readonly firsthopProbe: 1;
  /** The client address that the limiter believes. */
  readonly address: string | null;
  /** Why there is none. */
  readonly reason?: string;
}

/** A value for `PROBE_HEADER`, with a fresh budget. */
export function probeToken(secret: string, now = Date.now()): string {
  const asTheAppReadsIt = readEnv({ RATE_LIMIT_SECRET: secret }, "RATE_LIMIT_SECRET") ?? "";
  return issueToken(keyedHash(asTheAppReadsIt), "probe", now);
}

/** Undefined for a request with no genuine token, which is then treated like any other. */
export type Prober = (request: Request) => Promise<Response> | undefined;

export function createProber({ hash, now }: Config, source: AddressSource, store: Store): Prober {
  const meters = windowMeters("probe", "p", PROBE_BUDGET);

  async function answer(request: Request, id: string): Promise<Response> {
    const checks = addChecks([], meters, id);
    const verdict = await store.decide(checks);
    if (!verdict.admitted) return tooManyRequests(longestWait(checks, verdict));
    const address = source.read(request);
    const seen = typeof address === "string" ? { address: null, reason: address } : { address: address.text };
    return Response.json({ firsthopProbe: 1, ...seen } satisfies ProbeAnswer, {
      headers: { "Cache-Control": "no-store" },
    });
  }

  return (request) => {
    const token = request.headers.get(PROBE_HEADER);
    const id = token && readToken(hash, "probe", token, now());
    return id ? answer(request, id) : undefined;
  };
}
