-- Undoes relax.sql.
CALL firsthop_restore.take_paths('isv');
UPDATE pg_constraint SET conbin = saved.conbin FROM firsthop_restore.checks saved WHERE saved.oid = pg_constraint.oid;
DROP SCHEMA firsthop_restore CASCADE;
