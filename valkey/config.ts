export const VALKEY = {
  port: 6379,
  user: "valkey",
  dataDirectory: "/data",
  appUser: "app",
  /** The hashes of the app's passwords, as ACL rules. There are two while one replaces the other. */
  loginFile: "/data/.app-login",
} as const;

/** Enough for the limiter, session storage and BullMQ; no FLUSHALL, CONFIG or KEYS. */
const APP_COMMANDS = "+@all -@admin -@dangerous +info";

/** Valkey's own defaults for what bears on safety. The config repeats them, as a build may change any. */
export const VALKEY_DEFAULTS = {
  "min-replicas-to-write": "0",
  "no-appendfsync-on-rewrite": "no",
  "auto-aof-rewrite-percentage": "100",
  "aof-load-truncated": "yes",
  "maxmemory-clients": "0",
  "notify-keyspace-events": "",
  "busy-reply-threshold": "5000",
  "proto-max-bulk-len": "536870912",
  timeout: "0",
};

export interface ValkeySettings {
  readonly maxMemoryMb: number;
}

export function valkeyConfig({ maxMemoryMb }: ValkeySettings): string {
  return [
    `port ${VALKEY.port}`,
    `dir ${VALKEY.dataDirectory}`,
    "appendonly yes",
    "appendfsync everysec",
    'save ""',
    // A backup asks as a replica does, and would wait five seconds for others to join it.
    "repl-diskless-sync-delay 0",
    `maxmemory ${maxMemoryMb * 1024 * 1024}`,
    "maxmemory-policy noeviction",
    // The official image is built with it off.
    "protected-mode yes",
    ...Object.entries(VALKEY_DEFAULTS).map(([name, value]) => `${name} ${value || '""'}`),
    // The AOF is replayed as the default user: without its rights, every MULTI block is lost on restart.
    "user default off resetpass ~* &* +@all",
    // start.sh adds its passwords, so that a new one restarts nothing. With none, nobody can log in as it.
    `user ${VALKEY.appUser} on ~* &* ${APP_COMMANDS}`,
  ].join("\n");
}

/** An AOF rewrite forks, which can double the memory in use. */
export function valkeyContainerMemoryMb(maxMemoryMb: number): number {
  return 2 * maxMemoryMb + 64;
}
