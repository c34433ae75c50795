/** The settings of Postgres that a description may give. Names are in lower case. */
export type Parameters = Readonly<Record<string, string>>;

/** With a dot, it is an extension's or the app's own. */
export const PARAMETER_NAME = /^[a-z_][a-z0-9_]*(\.[a-z_][a-z0-9_]*)*$/;

const REFUSED: readonly (readonly [names: RegExp, causeAndFix: string])[] = [
  [/^max_connections$/, "has a setting of its own. Use postgres.maxConnections."],
  [/^shared_preload_libraries$/, "follows from the extensions. List them in postgres.extensions."],
  [
    /^(listen_addresses|port|unix_socket_.*|ssl|password_encryption|(hba|ident|config|external_pid)_file|data_directory)$/,
    "is set by firsthop, whose deploys, checks and backups must find Postgres and log in. Remove it.",
  ],
  [
    /^(log_(destination|line_prefix|parameter_max_length.*)|logging_collector|lc_messages|debug_print_.*)$/,
    'would let values from queries into the log, or keep the log from "firsthop logs". Remove it.',
  ],
  [
    /^(archive_.*|restore_command|recovery_target.*|primary_.*|synchronous_standby_names)$/,
    "is for standbys and log archives, so Postgres could stall or fill the disk. Remove it: backups keep the write-ahead log already.",
  ],
  [
    /^default_transaction_read_only$/,
    "would stop deploys from setting the password and creating extensions. Set it on a role, with ALTER ROLE.",
  ],
];

/** These are safe only at the value given. */
const SAFE_WHEN: Readonly<Record<string, "on" | "off">> = {
  fsync: "on",
  full_page_writes: "on",
  data_sync_retry: "off",
  zero_damaged_pages: "off",
  ignore_checksum_failure: "off",
  ignore_invalid_pages: "off",
  ignore_system_indexes: "off",
  allow_system_table_mods: "off",
};
const SPELLINGS = { on: /^(on|true|yes|1)$/i, off: /^(off|false|no|0)$/i };

/** Why a description may not set this, and what to do. */
export function parameterFault(name: string, value: string): string | undefined {
  if (!PARAMETER_NAME.test(name)) return 'is not the name of a Postgres setting. Write it like "work_mem".';
  if (/\p{Cc}/u.test(value)) return "holds a line break or another control character. Remove that.";
  const safe = Object.hasOwn(SAFE_WHEN, name) ? SAFE_WHEN[name] : undefined;
  if (safe && !SPELLINGS[safe].test(value))
    return `can corrupt the database unless it is ${safe}. Remove it. For quicker commits that risk only the last moments, set synchronous_commit to "off".`;
  if (
    /^(wal_level=minimal|max_wal_senders=0|max_replication_slots=0|max_slot_wal_keep_size=-1)$/i.test(
      `${name}=${value}`,
    )
  )
    return "would keep the write-ahead log from being backed up, or let it fill the disk. Remove it.";
  return REFUSED.find(([names]) => names.test(name))?.[1];
}

const UNIT_MB: Readonly<Record<string, number>> = {
  B: 2 ** -20,
  kB: 2 ** -10,
  MB: 1,
  GB: 2 ** 10,
  TB: 2 ** 20,
};

/** Zero if it is not set, or is spelt in a way that Postgres will refuse. A bare number counts blocks of 8 kB. */
export function sharedBuffersMb({ shared_buffers = "" }: Parameters): number {
  const [, amount = 0, unit = ""] = /^([\d.]+)\s*([kMGT]?B)?$/.exec(shared_buffers) ?? [];
  return Number(amount) * (UNIT_MB[unit] ?? 8 / 1024);
}

const SIZED_BY_MEMORY =
  /^(shared_buffers|effective_cache_size|(\w+_)?work_mem|(temp|wal)_buffers|min_dynamic_shared_memory|huge_pages)$/;

/** For a server with less memory than the one that they were chosen for. */
export function withoutMemorySizes(parameters: Parameters): Parameters {
  return Object.fromEntries(Object.entries(parameters).filter(([name]) => !SIZED_BY_MEMORY.test(name)));
}

/** Options for a session of firsthop's own, which the limits that `parameters` set for the app must not end. */
export const NO_SESSION_LIMITS = [
  "statement_timeout=0",
  "transaction_timeout=0",
  "lock_timeout=0",
  "idle_in_transaction_session_timeout=0",
  "idle_session_timeout=0",
  "temp_file_limit=-1",
];
