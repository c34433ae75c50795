import { Redis } from "ioredis";
import { type Env, readEnv } from "../env.ts";
import { LimiterError } from "../errors.ts";
import { checkOptions } from "../options.ts";
import { duration } from "../settings/check.ts";
import { type Duration, milliseconds } from "../settings/duration.ts";
import { DEFAULT_TIMEOUT_MS, healthOf } from "./health.ts";

export interface ConnectOptions {
  /** Default: `process.env`. */
  readonly env?: Env;
  /** The longest a request waits for Valkey. Default: `"100ms"`. */
  readonly timeout?: Duration;
}

/**
 * Opens the connection that the limiter and session storage share; undefined if there is no `VALKEY_URL`.
 * With ioredis's defaults a command waits 10 s for a stopped server, and for ever for a frozen one.
 */
export function connectValkey(options: ConnectOptions = {}): Redis | undefined {
  checkOptions("connectValkey", options, { timeout: duration });
  const url = readEnv(options.env ?? process.env, "VALKEY_URL");
  if (url === undefined) return undefined;
  const timeoutMs = options.timeout ? milliseconds(options.timeout) : DEFAULT_TIMEOUT_MS;
  // StoreHealth keeps the short deadline. ioredis's timers would also fire when this process stalls.
  const backstopMs = Math.max(1000, 2 * timeoutMs);
  const client = new Redis(redisUrl(url), {
    enableOfflineQueue: false,
    maxRetriesPerRequest: 0,
    autoResendUnfulfilledCommands: false,
    commandTimeout: backstopMs,
    socketTimeout: backstopMs,
    connectTimeout: backstopMs,
    disconnectTimeout: 100,
    retryStrategy: (attempt) => Math.min(attempt * 50, 500),
  });
  healthOf(client).timeoutMs = timeoutMs;
  return client;
}

/** The error leaves the value out, because it holds a password. */
function redisUrl(text: string): string {
  const url = text.replace(/^(?:valkey|redis)(s?):/i, (_, tls: string) => `redis${tls.toLowerCase()}:`);
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  const wellEscaped = !/%(?![0-9a-f]{2})/i.test(url);
  if (
    parsed?.hostname &&
    /^rediss?:$/.test(parsed.protocol) &&
    /^\/?\d*$/.test(parsed.pathname) &&
    wellEscaped
  ) {
    return url;
  }
  throw new LimiterError(
    "BAD_VALKEY_URL",
    "VALKEY_URL is not a redis:// or rediss:// URL.",
    "Write it like redis://app:password@valkey:6379, with the password percent-encoded.",
  );
}
