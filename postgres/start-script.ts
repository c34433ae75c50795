import { POSTGRES, type PostgresSettings, postgresProcessMemoryMb } from "./config.ts";

/** The built-in locale keeps indexes valid across C libraries. */
export const INITDB_OPTIONS =
  "--auth=reject --encoding=UTF8 --locale=C --locale-provider=builtin --builtin-locale=C.UTF-8 --no-instructions";

/** The arguments of start.sh that come before the server's. */
export function postgresStartArguments({ folder, memoryMb }: PostgresSettings): string[] {
  return [
    POSTGRES.volumeDirectory,
    folder ? "folder" : "link",
    INITDB_OPTIONS,
    POSTGRES.role,
    POSTGRES.database,
    POSTGRES.accessFile,
    String(postgresProcessMemoryMb(memoryMb) * 1024),
    POSTGRES.loginFile,
  ];
}
