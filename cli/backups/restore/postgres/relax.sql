-- Lets a new database take whatever the live one accepted. Run it before the dump's schema; tighten.sql undoes it.
--
-- pg_restore empties search_path, so a function that calls another without its schema fails in a generated column,
-- an index or a view. And a check constraint may refuse rows that it once let in, or read a table that is not loaded yet.
-- Both are changed in the catalog and put back from a copy, so the schema ends exactly as the dump has it.
CREATE SCHEMA firsthop_restore;
CREATE TABLE firsthop_restore.functions AS SELECT oid, proconfig FROM pg_proc WHERE false;
CREATE TABLE firsthop_restore.checks AS SELECT oid, conbin FROM pg_constraint WHERE false;
CREATE DOMAIN firsthop_restore.anything AS int CONSTRAINT firsthop_always CHECK (true);

-- The app's own path first. It may set another as it connects, so the function's schema and then all others follow.
CREATE FUNCTION firsthop_restore.search_path(own oid) RETURNS text LANGUAGE sql BEGIN ATOMIC
  SELECT concat_ws(', ',
    replace(coalesce((
      SELECT substr(setting, length('search_path=') + 1) FROM pg_db_role_setting, unnest(setconfig) setting
      WHERE starts_with(setting, 'search_path=') AND setrole IN (0, to_regrole('app')::oid)
        AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
      ORDER BY setrole DESC, setdatabase DESC LIMIT 1), '"$user", public'), '"$user"', 'app'),
    (SELECT string_agg(quote_ident(nspname), ', ' ORDER BY oid <> own, nspname) FROM pg_namespace
      WHERE nspname !~ '^(pg_|(information_schema|firsthop_restore)$)'));
END;

-- Gives that path to the functions that have none. Without one, a function that is not declared immutable can be
-- inlined, and only so may it stand in an index or a generated column. So those get it only while the rows load.
CREATE PROCEDURE firsthop_restore.give_paths(volatilities text, only_oid oid DEFAULT NULL) LANGUAGE sql BEGIN ATOMIC
  WITH chosen AS (
    INSERT INTO firsthop_restore.functions
    SELECT oid, proconfig FROM pg_proc
    WHERE oid BETWEEN coalesce(only_oid, 16384) AND coalesce(only_oid, 4294967295)
      AND prokind = 'f' AND strpos(volatilities, provolatile::text) > 0
      AND pronamespace <> 'firsthop_restore'::regnamespace
      AND prolang NOT IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal'))
      AND NOT EXISTS (SELECT FROM unnest(proconfig) setting WHERE starts_with(setting, 'search_path='))
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = pg_proc.oid AND deptype = 'e')
    RETURNING oid)
  UPDATE pg_proc SET proconfig = proconfig || ('search_path=' || firsthop_restore.search_path(pronamespace))
  WHERE oid IN (TABLE chosen);
END;

CREATE PROCEDURE firsthop_restore.take_paths(volatilities text) LANGUAGE sql BEGIN ATOMIC
  UPDATE pg_proc SET proconfig = saved.proconfig FROM firsthop_restore.functions saved
  WHERE saved.oid = pg_proc.oid AND strpos(volatilities, provolatile::text) > 0;
END;

CREATE PROCEDURE firsthop_restore.suspend_checks() LANGUAGE sql BEGIN ATOMIC
  INSERT INTO firsthop_restore.checks SELECT oid, conbin FROM pg_constraint WHERE contype = 'c' AND oid >= 16384;
  UPDATE pg_constraint SET conbin = (SELECT conbin FROM pg_constraint WHERE contypid = 'firsthop_restore.anything'::regtype)
  WHERE oid IN (SELECT oid FROM firsthop_restore.checks);
END;

-- CREATE TABLE already evaluates its generated columns' functions. An extension's script has a path of its own.
CREATE FUNCTION firsthop_restore.on_function() RETURNS event_trigger LANGUAGE plpgsql AS $$
DECLARE made record;
BEGIN
  FOR made IN SELECT objid FROM pg_catalog.pg_event_trigger_ddl_commands() WHERE NOT in_extension LOOP
    CALL firsthop_restore.give_paths('i', made.objid);
    PERFORM pg_catalog.set_config('search_path', firsthop_restore.search_path(0), false);
  END LOOP;
END $$;
CREATE EVENT TRIGGER firsthop_restore ON ddl_command_end WHEN TAG IN ('CREATE FUNCTION')
  EXECUTE FUNCTION firsthop_restore.on_function();
