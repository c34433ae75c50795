/** Postgres's connections and lock waits. */
import { roughly } from "../text.ts";
import type { Facts, Finding, PostgresStatus } from "./facts.ts";

const NEARLY_FULL = 0.9;

/** Answers with a `PostgresStatus`. It reads no query's text, which may hold users' data. */
export const ACTIVITY_SQL = `WITH session AS (
  SELECT * FROM pg_stat_activity WHERE pid <> pg_backend_pid()
), waiting AS (
  SELECT pid, query_start FROM session WHERE wait_event_type = 'Lock'
)
SELECT json_build_object(
  'startedAt', pg_postmaster_start_time(),
  'connections', count(*),
  'maxConnections', current_setting('max_connections')::int,
  'active', count(*) FILTER (WHERE state = 'active'),
  'idleInTransaction', count(*) FILTER (WHERE state LIKE 'idle in transaction%'),
  'lockWaits', (SELECT count(*) FROM waiting),
  'longestLockWaitSeconds', (SELECT coalesce(extract(epoch FROM now() - min(query_start)), 0) FROM waiting),
  'blockers', (
    SELECT coalesce(json_agg(json_build_object(
      'pid', pid, 'role', usename, 'state', state, 'seconds', extract(epoch FROM now() - coalesce(xact_start, backend_start)))), '[]')
    FROM session
    WHERE pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM waiting) AND pid NOT IN (SELECT pid FROM waiting)))
FROM session WHERE backend_type = 'client backend'`;

/** `answer` is that query's. The reason is the end of psql's complaint, after the socket's path. */
export function postgresStatusOf(answer: Promise<string>): Promise<NonNullable<Facts["postgres"]>> {
  return answer.then(JSON.parse).catch(({ message }: Error) => {
    const [, said = ""] = /(?:.*failed: )?(?:FATAL: +)?(.*?)\.?$/m.exec(message) ?? [];
    return { reason: /^(No such file|Connection refused)/.test(said) ? "it is not running." : `${said}.` };
  });
}

export function* connectionProblems({ postgres }: Facts): Generator<Finding> {
  if (!postgres || "reason" in postgres || postgres.connections < NEARLY_FULL * postgres.maxConnections)
    return;
  yield {
    text: `Postgres has used ${postgres.connections} of its ${postgres.maxConnections} connections. Shrink the app's pools, or raise postgres.maxConnections.`,
  };
}

export function describePostgres(status: PostgresStatus): string {
  const { connections, maxConnections, active, idleInTransaction, lockWaits, blockers } = status;
  const holders = blockers.map(
    ({ pid, role, state, seconds }) => `process ${pid} (${role}, ${state}, ${roughly(seconds * 1000)} old)`,
  );
  const waits =
    lockWaits === 0
      ? "no lock waits"
      : `${lockWaits} waiting for a lock, for up to ${roughly(status.longestLockWaitSeconds * 1000)}, behind ${holders.join(", ") || "one another"}`;
  return `Postgres: ${connections} of ${maxConnections} connections (${active} active, ${idleInTransaction} idle in a transaction); ${waits}`;
}
