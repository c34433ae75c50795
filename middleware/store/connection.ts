import { Redis } from "ioredis";
import type { Env } from "../env.ts";
import { checkOptions } from "../options.ts";
import { duration } from "../settings/check.ts";
import { type Duration, milliseconds } from "../settings/duration.ts";
import { DEFAULT_TIMEOUT_MS, healthOf } from "./health.ts";
import { valkeyOptions } from "./valkey-url.ts";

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
  const address = valkeyOptions(options.env);
  if (!address) return undefined;
  const timeoutMs = options.timeout ? milliseconds(options.timeout) : DEFAULT_TIMEOUT_MS;
  // StoreHealth keeps the short deadline. ioredis's timers would also fire when this process stalls.
  const backstopMs = Math.max(1000, 2 * timeoutMs);
  const client = new Redis({
    ...address,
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
