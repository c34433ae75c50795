-- Takes back what open.sql gave the role in the psql variable `app`, and whatever the dump has set on that role.
ALTER ROLE :"app" NOBYPASSRLS PASSWORD NULL;
DELETE FROM pg_db_role_setting WHERE setrole = :'app'::regrole;
REVOKE SET ON PARAMETER session_replication_role FROM :"app";
