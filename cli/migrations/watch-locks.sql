-- Four times a second, prints a line of JSON for each statement of the migration that has waited too long for a lock.
-- It cancels the statement if other clients' queries are queued behind the migration. A wait for an advisory lock, or
-- that of CREATE INDEX CONCURRENTLY, has none behind it, and goes on.
--
-- Variables: addresses, the migration's, as an array; and timeout_ms.
WITH migration AS (
  SELECT * FROM pg_stat_activity WHERE client_addr = ANY (:'addresses'::inet[])
), waiting AS MATERIALIZED (
  SELECT pid, relation, xact_start < query_start AND query !~* '\mconcurrently\M' AS in_transaction, (
    SELECT count(*) FROM pg_locks other JOIN pg_stat_activity client USING (pid)
    WHERE NOT other.granted AND other.locktype <> 'advisory' AND other.mode <> 'ShareUpdateExclusiveLock'
      AND client.backend_type = 'client backend' AND client.pid NOT IN (SELECT pid FROM migration)
      AND pg_blocking_pids(client.pid) && ARRAY(SELECT pid FROM migration)
  ) AS queued, (
    SELECT coalesce(jsonb_agg(jsonb_build_object(
      'pid', holder.pid, 'role', holder.usename, 'application', holder.application_name, 'state', holder.state,
      'since', extract(epoch FROM holder.xact_start)::text,
      'seconds', round(extract(epoch FROM now() - coalesce(holder.xact_start, holder.state_change)))
    ) ORDER BY holder.xact_start), '[]')
    FROM pg_stat_activity holder WHERE holder.pid = ANY (pg_blocking_pids(migration.pid))
  ) AS holders
  FROM migration JOIN pg_locks USING (pid)
  WHERE NOT granted AND waitstart < now() - :timeout_ms * interval '1 ms'
)
SELECT jsonb_build_object(
  'table', relation::regclass::text, 'holders', holders, 'queued', queued, 'isInTransaction', in_transaction,
  'isCancelled', CASE WHEN queued > 0 THEN pg_cancel_backend(pid) ELSE false END)
FROM waiting
\watch 0.25
