-- The database's tables, as a JSON list of sessions.ts's Table.
SELECT coalesce(json_agg(json_build_object(
  'sql', format('%I.%I', nspname, relname),
  'schema', nspname,
  'name', relname,
  'isPartition', relispartition,
  'columns', (
    SELECT coalesce(json_agg(json_build_object(
      'name', attname,
      'sql', quote_ident(attname),
      'type', format_type(atttypid, atttypmod),
      'refersTo', (
        SELECT min(confrelid::regclass::text) FROM pg_constraint
        WHERE contype = 'f' AND conrelid = attrelid AND attnum = ANY (conkey)),
      'isReferredTo', EXISTS (
        SELECT FROM pg_constraint
        WHERE contype = 'f' AND confrelid = attrelid AND conrelid <> attrelid AND attnum = ANY (confkey))
    ) ORDER BY attnum), '[]')
    FROM pg_attribute WHERE attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped)
) ORDER BY nspname, relname), '[]')
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind IN ('r', 'p') AND nspname !~ '^(pg_|(information_schema|firsthop_restore)$)'
