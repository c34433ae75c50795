-- Lets the app's role load a dump. Run it after relax.sql; close.sql and tighten.sql undo it.
-- psql variables: app, the role; and unlimited, settings with spaces between them.
ALTER ROLE :"app" LOGIN BYPASSRLS;
GRANT SET ON PARAMETER session_replication_role TO :"app";
-- The limits that postgres.parameters set for the app's queries must not end the load.
SELECT format('ALTER ROLE %I SET %s', :'app', setting) FROM unnest(string_to_array(:'unlimited', ' ')) setting \gexec

-- The event trigger writes to the catalog, which the role cannot. It gets this one way to do so.
DROP EVENT TRIGGER firsthop_restore;
CREATE PROCEDURE firsthop_restore.lend_paths(volatilities text) LANGUAGE sql SECURITY DEFINER
  SET search_path = pg_catalog, pg_temp AS 'CALL firsthop_restore.give_paths(volatilities)';
GRANT USAGE ON SCHEMA firsthop_restore TO :"app";

-- A dump holds the rows that the user has added to an extension's tables, such as PostGIS's spatial_ref_sys.
SELECT format('GRANT SELECT, INSERT, UPDATE ON %s TO %I', unnest(extconfig)::regclass, :'app') FROM pg_extension \gexec
