-- Ends a tunnel's sessions, and disables its role.
--
-- Variables: prefix, how the name of every tunnel's role begins; and TUNNEL_ROLE in the environment.
-- Output: the databases in which a tunnel's role owns or was granted something, a line for each.
\getenv role TUNNEL_ROLE
SELECT format('ALTER ROLE %I NOLOGIN PASSWORD NULL', rolname) FROM pg_roles WHERE rolname = :'role' \gexec
SELECT count(pg_terminate_backend(pid, 5000)) AS ended FROM pg_stat_activity WHERE usename = :'role' \gset
SELECT DISTINCT datname FROM pg_shdepend JOIN pg_database ON pg_database.oid = dbid
WHERE refclassid = 'pg_authid'::regclass AND starts_with(pg_get_userbyid(refobjid), :'prefix');
