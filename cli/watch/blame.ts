/** Whether errors are a release's fault, or the doing of one visitor who knows how to cause them. */
import { parseAddress } from "../../middleware/request/address.ts";
import { isServedBy } from "../../traefik/hosts.ts";
import { isError, type Sides, statusesFor } from "./ask.ts";
import type { Sample } from "./evidence.ts";

/** What traefik/log-filter.awk prints. */
const FAILED_REQUEST = / failed request: (\S+) (\S+) (\S+) \d+ \S+ from (\S+)$/gm;
const MOST_PATHS = 3;
/** A path that fails one request in five gives four errors in 97% of such tries, and one that fails 1% in 0.07%. */
const REPLAY = { times: 40, timeoutMs: 3000, errors: 4 };

export interface FailedRequest {
  readonly method: string;
  readonly path: string;
  /** An IPv4 address, or an IPv6 /64. */
  readonly client: string;
}

/** The last `count` for these domains in the edge's log. With no domain, the site takes any. */
export function failedRequestsIn(log: string, domains: readonly string[], count: number): FailedRequest[] {
  const isOwn = (host: string) => domains.length === 0 || domains.some((each) => isServedBy(host, each));
  return [...log.matchAll(FAILED_REQUEST)]
    .filter(([, , host = ""]) => isOwn(host.toLowerCase().replace(/\.?(:\d+)?$/, "")))
    .slice(-count)
    .map(([, method = "", , path = "", address = ""]) => ({
      method,
      path,
      client: parseAddress(address)?.subject ?? address,
    }));
}

/** The values, the most frequent first, each with how often it occurs. */
export function byFrequency(values: readonly string[]): [string, number][] {
  return [...Map.groupBy(values, (value) => value)]
    .map(([value, all]): [string, number] => [value, all.length])
    .sort((a, b) => b[1] - a[1]);
}

/** The sample without the errors of the client who got the most. */
export function withoutTopClient({ requests, errors }: Sample, failed: readonly FailedRequest[]): Sample {
  const [, top = 0] = byFrequency(failed.map(({ client }) => client))[0] ?? [];
  const others = failed.length - top;
  return { requests: requests - errors + others, errors: others };
}

/** Asks both releases for the paths that failed most. Gives a sentence if one works in the old, and fails in the new. */
export async function reproduce(sides: Sides, failed: readonly FailedRequest[]): Promise<string | undefined> {
  const paths = failed.filter(({ method, path }) => method === "GET" && /^\/[^*]*$/.test(path));
  for (const [path] of byFrequency(paths.map((each) => each.path)).slice(0, MOST_PATHS)) {
    const [fresh = [], old = []] = await Promise.all(
      [sides.fresh, sides.old].map((replicas) => statusesFor(sides, replicas, { ...REPLAY, path })),
    );
    const [errors, oldErrors] = [fresh.filter(isError).length, old.filter(isError).length];
    const hasWorked = old.filter((status) => status < 400).length > old.length / 2;
    if (hasWorked && errors >= REPLAY.errors + 3 * oldErrors)
      return `Asked for ${path} directly, it failed ${errors} of ${fresh.length} times, and the previous one ${oldErrors} of ${old.length}.`;
  }
  return undefined;
}
