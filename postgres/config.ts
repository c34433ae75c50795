import { NO_SESSION_LIMITS, type Parameters } from "./parameters.ts";

export const POSTGRES = {
  port: 5432,
  user: "postgres",
  volumeDirectory: "/var/lib/postgresql",
  socketDirectory: "/tmp",
  /** A second socket, for the agent and a restore, which mount the volume and dump with memory of their own. */
  sharedSocketDirectory: "/var/lib/postgresql",
  accessFile: "/tmp/pg_hba.conf",
  /** The SCRAM verifier of the app's password. It is beside the clusters, so a restored one gets it too. */
  loginFile: "/var/lib/postgresql/.app-login",
  role: "app",
  database: "app",
  backupRole: "firsthop_backup",
  /** Each `db tunnel` has a role of its own while it runs. cluster.sql knows them by this too. */
  tunnelRolePrefix: "firsthop_tunnel_",
} as const;

export const OLDEST_MAJOR = 17;

/** A VOLUME of the images before 18. Nothing is kept there. */
export const OLD_IMAGES_VOLUME = `${POSTGRES.volumeDirectory}/data`;

export interface PostgresSettings {
  /** Absent where the server is asked for its major as it starts. PGDATA is then a link to that one's folder. */
  readonly folder?: number;
  readonly memoryMb: number;
  readonly maxConnections: number;
  readonly parameters: Parameters;
}

/** A tunnel connects from inside the container. The slash begins a regular expression. */
export const TUNNEL_ACCESS = `host all /^${POSTGRES.tunnelRolePrefix} 127.0.0.1/32 scram-sha-256`;

/** Only the app's role can connect over the network. The others need the container or its volume. */
export const POSTGRES_ACCESS = `local all postgres peer
local all ${POSTGRES.backupRole} trust
local replication ${POSTGRES.backupRole} trust
${TUNNEL_ACCESS}
host ${POSTGRES.database} ${POSTGRES.role} all scram-sha-256`;

export function dataDirectory(folder: number | undefined): string {
  return `${POSTGRES.volumeDirectory}/${folder ? `${folder}/docker` : "current"}`;
}

/** A procedure in the database `postgres`, which lets the backups' role connect to every database. */
export const ALLOW_BACKUPS = "firsthop.allow_backups()";

/** It can read every row and the write-ahead log, and change no row. Each statement is one line, as the start script needs. */
function backupRoleSql(): string[] {
  const role = POSTGRES.backupRole;
  return [
    `DO $do$ BEGIN IF to_regrole('${role}') IS NULL THEN CREATE ROLE ${role}; END IF; END $do$`,
    `ALTER ROLE ${role} LOGIN BYPASSRLS NOSUPERUSER NOCREATEROLE NOCREATEDB REPLICATION PASSWORD NULL`,
    `GRANT pg_read_all_data, pg_read_all_stats TO ${role}`,
    `ALTER ROLE ${role} SET default_transaction_read_only = on`,
    // A dump is slow by nature.
    ...[...NO_SESSION_LIMITS, "log_min_duration_statement=-1"].map(
      (setting) => `ALTER ROLE ${role} SET ${setting}`,
    ),
    // pg_read_all_data does not cover large objects.
    `ALTER ROLE ${role} SET lo_compat_privileges = on`,
    // Nor does it cover CONNECT, which a database's owner may revoke at any time.
    "CREATE SCHEMA IF NOT EXISTS firsthop",
    `CREATE OR REPLACE PROCEDURE ${ALLOW_BACKUPS} SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $do$ DECLARE closed name; BEGIN FOR closed IN SELECT datname FROM pg_database WHERE NOT has_database_privilege('${role}', oid, 'CONNECT') LOOP EXECUTE format('GRANT CONNECT ON DATABASE %I TO ${role}', closed); END LOOP; END $do$`,
    `GRANT CONNECT ON DATABASE postgres TO ${role}`,
  ];
}

/**
 * No tunnel outlives the server, but its role is in the data of one that was killed or copied. A role that owns something
 * is only disabled, and the next tunnel drops it. An error here cannot be caught, and would keep the server from starting.
 */
const END_TUNNELS = `DO $do$ DECLARE stale record; BEGIN FOR stale IN SELECT oid, rolname FROM pg_roles WHERE starts_with(rolname, '${POSTGRES.tunnelRolePrefix}') LOOP EXECUTE format(CASE WHEN stale.oid IN (SELECT refobjid FROM pg_shdepend) THEN 'ALTER ROLE %I NOLOGIN PASSWORD NULL' ELSE 'DROP ROLE %I' END, stale.rolname); END LOOP; END $do$`;

export function postgresEnv({ folder }: PostgresSettings): Record<string, string> {
  return {
    PGDATA: dataDirectory(folder),
    PGHOST: POSTGRES.socketDirectory,
    POSTGRES_ACCESS,
    POSTGRES_ROLE_SQL: [
      `ALTER ROLE ${POSTGRES.role} LOGIN NOSUPERUSER NOCREATEROLE NOCREATEDB NOREPLICATION`,
      ...backupRoleSql(),
      END_TUNNELS,
    ].join("\n"),
  };
}

/** Of two values for one setting, the later wins. */
export function postgresArguments({ memoryMb, maxConnections, parameters }: PostgresSettings): string[] {
  return [
    "listen_addresses=*",
    `unix_socket_directories=${POSTGRES.socketDirectory},${POSTGRES.sharedSocketDirectory}`,
    `hba_file=${POSTGRES.accessFile}`,
    `max_connections=${maxConnections}`,
    `shared_buffers=${Math.floor(memoryMb / 4)}MB`,
    // What Postgres keeps for an agent that is away. max_wal_size lets its log grow as far in any case.
    "max_slot_wal_keep_size=1GB",
    "log_min_duration_statement=1s",
    "log_parameter_max_length=0",
    // log-filter.awk reads these two.
    "log_line_prefix=%m [%p] ",
    "lc_messages=C",
    ...Object.entries(parameters).map(([name, value]) => `${name}=${value}`),
  ].flatMap((setting) => ["-c", setting]);
}

/**
 * The most private memory that one Postgres process may take. Past it a statement fails with "out of memory".
 * Past the container's limit the kernel would kill the process, and Postgres would end every session.
 */
export function postgresProcessMemoryMb(memoryMb: number): number {
  return Math.floor(memoryMb * 0.6);
}

/** For parallel queries, beside shared_buffers' quarter. One that wants more fails alone, and kills nothing. */
export function postgresSharedMemoryMb(memoryMb: number): number {
  return Math.floor(memoryMb / 2);
}

/** Over TCP, because the socket answers before the server is ready for the app. */
export const POSTGRES_HEALTH_COMMAND = [
  "pg_isready",
  "--host=127.0.0.1",
  // Its own time-out would look like a refusal, and the watchdog must tell the two apart.
  "--timeout=30",
  `--username=${POSTGRES.role}`,
  `--dbname=${POSTGRES.database}`,
];
