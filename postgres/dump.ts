/**
 * How the database is dumped. A statement such as ALTER TABLE waits for pg_dump, and every later query of that
 * table waits behind it. The scripts here let a backup notice that, and step aside.
 */

const waitUntil = (condition: string, declarations = "") => `DO $$ DECLARE ${declarations} BEGIN
  WHILE NOT (${condition}) LOOP PERFORM pg_sleep(0.5), pg_stat_clear_snapshot(); END LOOP;
END $$`;

/** An app that locks tables all day must still get its backup. */
export const TURNS_GIVEN = 2;

export const DUMP = ["pg_dump", "--format=custom", "--lock-wait-timeout=5min"];

/** Postgres sends a row whole, as text, which takes about six times its size. */
export const ROW_TOO_LARGE =
  "A row is too large for the memory that Postgres has, and the database is unharmed. Set postgres.memoryMb to ten times the largest row, and deploy.";

/** `since` is the server's time just before the dump began, which tells it from an operator's own. */
const dumpBackend = (since: string) => `(SELECT pid FROM pg_stat_activity
  WHERE application_name = 'pg_dump' AND usename = current_user AND backend_start >= '${since}'
  ORDER BY backend_start LIMIT 1)`;

/** A statement that waits alone harms nobody, and is left to wait. */
export const untilQueriesQueue = (since: string) =>
  waitUntil(`EXISTS (
    WITH waiting AS (SELECT pid, pg_blocking_pids(pid) AS behind FROM pg_stat_activity WHERE wait_event_type = 'Lock')
    SELECT FROM waiting change JOIN waiting query ON change.pid = ANY (query.behind)
    WHERE ${dumpBackend(since)} = ANY (change.behind))`);

const CHANGING =
  "SELECT virtualtransaction FROM pg_locks WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock'";

/** The next dump must begin after the change has ended: to an earlier snapshot, a rewritten table is empty. */
export const stepAside = (since: string) => `SELECT pg_terminate_backend(${dumpBackend(since)}, 5000);
SET statement_timeout = '30min';
${waitUntil(`NOT changes && ARRAY(${CHANGING})`, `changes text[] := ARRAY(${CHANGING});`)}`;

/** The answer of cluster.sql. */
export interface Cluster {
  readonly id: string;
  readonly major: number;
  readonly roles: string[];
  readonly globals: string;
  readonly databases: string[];
}

/** A bare name with `=` in it would be read as connection settings. */
export const databaseUrl = (name: string) => `postgresql:///${encodeURIComponent(name)}`;
