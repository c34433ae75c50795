-- A hash of the database's tables, columns, constraints, indexes, views, enums, triggers, policies and functions.
-- It uses names and no OIDs, so a restored copy has the same one. It leaves out what comes and goes without a
-- migration: temporary tables, partitions, and what an extension owns.
-- It reads only the catalog. pg_get_expr and its like would wait for the table's lock.
WITH space AS (
  SELECT oid, nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$|_timescaledb_)'
), extension AS (
  SELECT classid, objid FROM pg_depend WHERE deptype = 'e'
), relation AS (
  SELECT c.oid, relkind, format('%I.%I', nspname, relname) AS name
  FROM pg_class c JOIN space ON space.oid = relnamespace
  WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'c') AND NOT relispartition
    AND ('pg_class'::regclass, c.oid) NOT IN (SELECT * FROM extension)
), part (text) AS (
  SELECT concat_ws(' ', 'relation', name, relkind) FROM relation
  UNION ALL
  SELECT concat_ws(' ', 'column', name, attname, format_type(atttypid, atttypmod), attnotnull, atthasdef, attidentity, attgenerated)
  FROM relation JOIN pg_attribute ON attrelid = relation.oid WHERE attnum > 0 AND NOT attisdropped
  UNION ALL
  SELECT concat_ws(' ', 'constraint', name, conname, contype, convalidated, confdeltype, confupdtype)
  FROM relation JOIN pg_constraint ON conrelid = relation.oid WHERE contype <> 'n' AND conparentid = 0
  UNION ALL
  SELECT concat_ws(' ', 'index', name, relname, indisunique, indisvalid, indnatts)
  FROM relation JOIN pg_index ON indrelid = relation.oid JOIN pg_class i ON i.oid = indexrelid
  UNION ALL
  SELECT concat_ws(' ', 'trigger', name, tgname, tgtype)
  FROM relation JOIN pg_trigger ON tgrelid = relation.oid WHERE NOT tgisinternal
  UNION ALL
  SELECT concat_ws(' ', 'policy', name, polname, polcmd) FROM relation JOIN pg_policy ON polrelid = relation.oid
  UNION ALL
  SELECT concat_ws(' ', 'enum', nspname, typname, enumlabel)
  FROM pg_enum JOIN pg_type t ON t.oid = enumtypid JOIN space ON space.oid = typnamespace
  UNION ALL
  SELECT concat_ws(' ', 'function', nspname, proname, oidvectortypes(proargtypes), md5(prosrc))
  FROM pg_proc p JOIN space ON space.oid = pronamespace
  WHERE ('pg_proc'::regclass, p.oid) NOT IN (SELECT * FROM extension)
)
SELECT left(md5(coalesce(string_agg(text, chr(10) ORDER BY text COLLATE "C"), '')), 16) FROM part;
