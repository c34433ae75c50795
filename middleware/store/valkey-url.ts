import { isIP } from "node:net";
import { type RedisOptions, SentinelConnector } from "ioredis";
import { type Env, readEnv } from "../env.ts";
import { LimiterError } from "../errors.ts";

const SENTINEL_TIMEOUT_MS = 1000;

/** Taken apart by hand, because a list of sentinels is no host to a URL parser. */
const SHAPE =
  /^(?:valkey|redis)(?<tls>s?)(?<sentinel>\+sentinel)?:\/\/(?:(?<username>[^:/?#]*)(?::(?<password>[^/?#]*))?@)?(?<hosts>[^/?#@]+)(?<path>\/[^?#]*)?(?:\?(?<query>[^#]*))?$/i;

/**
 * `VALKEY_URL` as ioredis's options, for connections of your own; undefined if it is not set.
 * ioredis reads no Sentinel URL itself.
 *
 * @example
 * const connection = new Redis({ ...valkeyOptions(), maxRetriesPerRequest: null });
 */
export function valkeyOptions(env: Env = process.env): RedisOptions | undefined {
  const url = readEnv(env, "VALKEY_URL");
  if (url === undefined) return undefined;
  const { tls, sentinel, username, password, hosts = "", path = "", query } = SHAPE.exec(url)?.groups ?? {};
  const servers = hosts.split(",").map((host) => server(host.trim(), sentinel ? 26379 : 6379));
  const segments = path.split("/").filter(Boolean).map(decoded);
  const name = sentinel ? segments.shift() : undefined;
  const [db = "0", ...rest] = segments;
  if (sentinel && !name) throw badUrl("names no primary after its sentinels");
  if (!sentinel && servers.length > 1) throw badUrl("names several hosts, and no Sentinel");
  if (!/^\d+$/.test(db) || rest.length > 0) throw badUrl("does not end in a database's number");

  const { family, ...settings } = Object.fromEntries(new URLSearchParams(query));
  const shared: RedisOptions = {
    db: Number(db),
    ...settings,
    ...(family && { family: Number(family) }),
    ...(username && { username: decoded(username) }),
    ...(password && { password: decoded(password) }),
  };
  const [{ host, port }] = servers as [{ host: string; port: number }];
  if (!sentinel)
    return { ...shared, host, port, ...(tls && { tls: isIP(host) ? {} : { servername: host } }) };
  return {
    ...shared,
    name,
    Connector: SteadyConnector as RedisOptions["Connector"],
    sentinels: servers,
    sentinelCommandTimeout: SENTINEL_TIMEOUT_MS,
    // A primary that is replaced while it is well would otherwise go on taking writes, and lose them.
    failoverDetector: true,
    reconnectOnError: ({ message }) => message.includes("READONLY"),
    ...(tls && { tls: {}, sentinelTLS: {}, enableTLSForSentinelMode: true }),
  };
}

/** ioredis gives up for good if the last connection's watch isNow of a failover while the next is being made. */
class SteadyConnector extends SentinelConnector {
  override connect(...args: Parameters<SentinelConnector["connect"]>) {
    this.disconnect();
    return super.connect(...args);
  }
}

function server(text: string, defaultPort: number): { host: string; port: number } {
  const url = `redis://${text}`;
  const { hostname = "", port = "" } = URL.canParse(url) ? new URL(url) : {};
  if (!hostname) throw badUrl("is not a redis:// or rediss:// URL");
  return { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port) || defaultPort };
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw badUrl("has a stray %");
  }
}

/** It leaves the value out, because that holds a password. */
function badUrl(fault: string): LimiterError {
  return new LimiterError(
    "BAD_VALKEY_URL",
    `VALKEY_URL ${fault}.`,
    "Write it like redis://app:password@valkey:6379 or redis+sentinel://app:password@one:26379,two:26379/primary, with the password percent-encoded.",
  );
}
