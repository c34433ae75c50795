import { Redis } from "ioredis";
import type { Env } from "../env.ts";
import { checkOptions } from "../options.ts";
import { duration } from "../settings/check.ts";
import { type Duration, milliseconds } from "../settings/duration.ts";
import { DEFAULT_TIMEOUT_MS, healthOf } from "./health.ts";
import { valkeyOptions } from "./valkey-url.ts";

const LOOKS = 5;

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
  // StoreHealth keeps the short deadline.
  const backstopMs = Math.max(1000, 2 * timeoutMs);
  const client = new Redis({
    ...address,
    enableOfflineQueue: false,
    maxRetriesPerRequest: 0,
    autoResendUnfulfilledCommands: false,
    // Sentinels get connections of their own, which `dropWhenSilent` cannot see.
    connectTimeout: address.sentinels ? backstopMs : 0,
    disconnectTimeout: 100,
    retryStrategy: (attempt) => Math.min(attempt * 50, 500),
  });
  healthOf(client).timeoutMs = timeoutMs;
  dropWhenSilent(client, backstopMs);
  return client;
}

/**
 * Ends a connection that owes an answer and has sent nothing for `ms`, which fails its commands.
 * ioredis's own time-outs also fire when this process stalls. This counts looks, and a stall is only one.
 */
function dropWhenSilent(client: Redis, ms: number): void {
  let [silentLooks, lastRead] = [0, 0];
  const look = () => {
    const { stream, status, commandQueue } = client;
    const isWaiting = status === "connecting" || commandQueue.length > 0;
    silentLooks = isWaiting && stream?.bytesRead === lastRead ? silentLooks + 1 : 0;
    lastRead = stream?.bytesRead;
    if (silentLooks < LOOKS) return;
    silentLooks = 0;
    stream?.destroy(new Error(`No reply within ${ms} ms`));
  };
  let timer: NodeJS.Timeout | undefined;
  const start = () => {
    clearInterval(timer);
    silentLooks = 0;
    timer = setInterval(look, ms / LOOKS).unref();
  };
  const stop = () => clearInterval(timer);
  client.on("connecting", start).on("close", stop).on("end", stop);
}
