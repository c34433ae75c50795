-- Makes a tunnel's role. Nothing in a database names it, so no dump does.
--
-- Variables: app, the app's role; and those of hold-login.sh's environment.
\getenv role TUNNEL_ROLE
\getenv verifier TUNNEL_VERIFIER
\getenv database TUNNEL_DATABASE
\getenv can_write TUNNEL_CAN_WRITE
SET log_statement = none;
SET log_min_error_statement = panic;
SET log_min_duration_statement = -1;
BEGIN;
-- The limit leaves most connections to the app.
SELECT greatest(current_setting('max_connections')::int / 4, 3) AS most \gset
CREATE ROLE :"role" LOGIN PASSWORD :'verifier' CONNECTION LIMIT :most;
-- A transaction that was left open holds up migrations and vacuum, and so does the query of a client that is gone.
ALTER ROLE :"role" SET idle_in_transaction_session_timeout = '2min';
ALTER ROLE :"role" SET client_connection_check_interval = '1s';

\if :can_write
  GRANT :"app" TO :"role";
  -- What a session makes belongs to its current role.
  ALTER ROLE :"role" SET role = :'app';
\else
  GRANT pg_read_all_data TO :"role";
  ALTER ROLE :"role" BYPASSRLS;
  -- The role has no right to write. This also stops what everyone may do, such as call a SECURITY DEFINER function that writes.
  ALTER ROLE :"role" SET default_transaction_read_only = on;
  -- A database's owner may have revoked CONNECT from PUBLIC. Every server has this grantee, so the database's dump still loads.
  SELECT format('GRANT CONNECT ON DATABASE %I TO pg_read_all_data', :'database')
  WHERE NOT has_database_privilege(:'role', :'database', 'CONNECT') \gexec
\endif

-- A table's bare name means what it means to the app.
SELECT set_config('search_path', replace(coalesce((
  SELECT substr(setting, length('search_path=') + 1) FROM pg_db_role_setting, unnest(setconfig) setting
  WHERE starts_with(setting, 'search_path=') AND setrole IN (0, :'app'::regrole)
    AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = :'database'))
  ORDER BY setrole DESC, setdatabase DESC LIMIT 1
), current_setting('search_path')), '"$user"', :'app'), true);
ALTER ROLE :"role" SET search_path FROM CURRENT;
COMMIT;
