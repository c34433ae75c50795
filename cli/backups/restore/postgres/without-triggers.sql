-- Runs the statements in the psql variable `statements` so that no trigger or foreign key acts on another table.
-- As a replica, a session fires only the triggers that are enabled ALWAYS or REPLICA.
SET session_replication_role = replica;
CREATE TEMPORARY TABLE muted AS
  SELECT tgrelid::regclass::text AS relation, tgname, CASE tgenabled WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END AS mode
  FROM pg_trigger WHERE tgenabled IN ('A', 'R');
SELECT format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', relation, tgname) FROM muted \gexec
SELECT :'statements' \gexec
SELECT format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I', relation, mode, tgname) FROM muted \gexec
