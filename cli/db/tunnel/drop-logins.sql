-- Drops the tunnels' disabled roles, also those that Postgres's start could not. What one owns in this database goes to
-- the app. A role that owns something in another database stays until this has run there.
--
-- Variables: app, the app's role; and prefix, how the name of every tunnel's role begins.
SET search_path = pg_catalog;
SET event_triggers = off;
SET default_transaction_read_only = off;
SELECT format('REASSIGN OWNED BY %I TO %I', rolname, :'app'), format('DROP OWNED BY %I', rolname)
FROM pg_roles WHERE starts_with(rolname, :'prefix') AND NOT rolcanlogin \gexec
SELECT format('DROP ROLE IF EXISTS %I', rolname)
FROM pg_roles WHERE starts_with(rolname, :'prefix') AND NOT rolcanlogin
  AND NOT EXISTS (SELECT FROM pg_shdepend WHERE refclassid = 'pg_authid'::regclass AND refobjid = pg_roles.oid) \gexec
