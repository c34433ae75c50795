export const POSTGRES = {
  port: 5432,
  user: "postgres",
  volumeDirectory: "/var/lib/postgresql",
  socketDirectory: "/tmp",
  accessFile: "/tmp/pg_hba.conf",
  role: "app",
  database: "app",
  backupRole: "firsthop_backup",
} as const;

export const OLDEST_MAJOR = 17;

/** A VOLUME of the images before 18. Nothing is kept there. */
export const OLD_IMAGES_VOLUME = `${POSTGRES.volumeDirectory}/data`;

export interface PostgresSettings {
  /** Absent where the server is asked for its major as it starts. PGDATA is then a link to that one's folder. */
  readonly folder?: number;
  readonly memoryMb: number;
  readonly maxConnections: number;
  readonly passwordBase64: string;
  /** In hexadecimal. Absent with no scheduled backups. */
  readonly backupPassword?: string | undefined;
}

/** The superuser has no password, and can connect only from inside the container. */
export const POSTGRES_ACCESS = `local all postgres peer
host ${POSTGRES.database} ${POSTGRES.role} all scram-sha-256`;

export function dataDirectory(folder: number | undefined): string {
  return `${POSTGRES.volumeDirectory}/${folder ? `${folder}/docker` : "current"}`;
}

/** It can read every row, and change none. Each statement is one line, as the start script needs. */
function backupRoleSql(password: string): string[] {
  const role = POSTGRES.backupRole;
  return [
    `DO $do$ BEGIN IF to_regrole('${role}') IS NULL THEN CREATE ROLE ${role}; END IF; END $do$`,
    `ALTER ROLE ${role} LOGIN BYPASSRLS NOSUPERUSER NOCREATEROLE NOCREATEDB NOREPLICATION PASSWORD '${password}'`,
    `GRANT pg_read_all_data, pg_read_all_stats TO ${role}`,
    `ALTER ROLE ${role} SET default_transaction_read_only = on`,
    // pg_read_all_data does not cover large objects.
    `ALTER ROLE ${role} SET lo_compat_privileges = on`,
  ];
}

export function postgresEnv({
  folder,
  passwordBase64,
  backupPassword,
}: PostgresSettings): Record<string, string> {
  const password = `convert_from(decode('${passwordBase64}', 'base64'), 'UTF8')`;
  const alter = `ALTER ROLE ${POSTGRES.role} LOGIN NOSUPERUSER NOCREATEROLE NOCREATEDB NOREPLICATION PASSWORD %L`;
  return {
    PGDATA: dataDirectory(folder),
    PGHOST: POSTGRES.socketDirectory,
    POSTGRES_ACCESS: [
      POSTGRES_ACCESS,
      ...(backupPassword ? [`host ${POSTGRES.database} ${POSTGRES.backupRole} all scram-sha-256`] : []),
    ].join("\n"),
    POSTGRES_ROLE_SQL: [
      `DO $do$ BEGIN EXECUTE format('${alter}', ${password}); END $do$`,
      ...(backupPassword ? backupRoleSql(backupPassword) : []),
    ].join("\n"),
  };
}

export function postgresArguments({ memoryMb, maxConnections }: PostgresSettings): string[] {
  return [
    "listen_addresses=*",
    `unix_socket_directories=${POSTGRES.socketDirectory}`,
    `hba_file=${POSTGRES.accessFile}`,
    `max_connections=${maxConnections}`,
    `shared_buffers=${Math.floor(memoryMb / 4)}MB`,
  ].flatMap((setting) => ["-c", setting]);
}

/** For parallel queries, beside shared_buffers' quarter. One that wants more fails alone, and kills nothing. */
export function postgresSharedMemoryMb(memoryMb: number): number {
  return Math.floor(memoryMb / 2);
}

/** Over TCP, because the socket answers before the server is ready for the app. */
export const POSTGRES_HEALTH_COMMAND = [
  "pg_isready",
  "--host=127.0.0.1",
  `--username=${POSTGRES.role}`,
  `--dbname=${POSTGRES.database}`,
];
