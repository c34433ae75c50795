-- What a server holds outside any one database's dump. Run it in the database `postgres`.
-- Output, as JSON:
--   id         what tells this cluster from one that was made anew
--   major      the server's major version
--   roles      the roles' names. A tunnel's counts only if it owns or was granted something, which a dump then names.
--   globals    SQL that gives existing roles their attributes, memberships and settings, and no password
--   databases  the databases besides the app's. `postgres` counts only if someone has made a table in it.
WITH tunnel AS (
  SELECT * FROM pg_roles WHERE rolname ~ '^firsthop_tunnel_'
), role AS (
  SELECT * FROM pg_roles WHERE rolname !~ '^pg_' AND oid NOT IN (SELECT oid FROM tunnel)
), statement (step, position, text) AS (
  SELECT 1, oid, format(
    'ALTER ROLE %I %sSUPERUSER %sINHERIT %sCREATEROLE %sCREATEDB %sLOGIN %sREPLICATION %sBYPASSRLS CONNECTION LIMIT %s%s',
    rolname,
    CASE WHEN NOT rolsuper THEN 'NO' END, CASE WHEN NOT rolinherit THEN 'NO' END,
    CASE WHEN NOT rolcreaterole THEN 'NO' END, CASE WHEN NOT rolcreatedb THEN 'NO' END,
    CASE WHEN NOT rolcanlogin THEN 'NO' END, CASE WHEN NOT rolreplication THEN 'NO' END,
    CASE WHEN NOT rolbypassrls THEN 'NO' END, rolconnlimit,
    ' VALID UNTIL ' || quote_literal(to_json(rolvaliduntil) #>> '{}'))
  FROM role WHERE rolname <> 'postgres'
  UNION ALL
  SELECT 2, oid, format('COMMENT ON ROLE %I IS %L', rolname, description)
  FROM role, shobj_description(oid, 'pg_authid') description WHERE description IS NOT NULL
  UNION ALL
  -- The superuser's grants come first, since any other grantor needs its ADMIN option.
  SELECT CASE WHEN grantor = 'postgres'::regrole THEN 3 ELSE 4 END, oid,
    format('GRANT %s TO %s WITH ADMIN %s, INHERIT %s, SET %s GRANTED BY %s', roleid::regrole, member::regrole,
      admin_option::text, inherit_option::text, set_option::text, grantor::regrole)
  FROM pg_auth_members WHERE member IN (SELECT oid FROM role)
  UNION ALL
  -- ALTER ROLE would need each kind of setting quoted in its own way. The catalog takes them as they are stored.
  SELECT 5, setrole, format('INSERT INTO pg_db_role_setting VALUES (0, %L::regrole, %L)', setrole::regrole, setconfig)
  FROM pg_db_role_setting WHERE setdatabase = 0 AND setrole NOT IN (SELECT oid FROM tunnel)
  UNION ALL
  SELECT 6, oid, format('GRANT %s ON PARAMETER %I TO %s%s', privilege_type, parname,
    CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
  FROM pg_parameter_acl, aclexplode(paracl)
)
SELECT json_build_object(
  'id', (SELECT system_identifier::text FROM pg_control_system()),
  'major', current_setting('server_version_num')::int / 10000,
  'roles', (SELECT jsonb_agg(rolname ORDER BY rolname) FROM (
    SELECT rolname FROM role UNION ALL SELECT rolname FROM tunnel WHERE oid IN (SELECT refobjid FROM pg_shdepend)) named),
  'globals', (SELECT string_agg(text || ';', chr(10) ORDER BY step, position, text) FROM statement),
  'databases', (
    SELECT coalesce(jsonb_agg(datname ORDER BY datname), '[]') FROM pg_database
    -- A connection limit of -2 marks a database whose DROP was interrupted.
    -- firsthop_loading is what "restore --into" has not finished.
    WHERE datname NOT IN ('app', 'template0', 'template1', 'firsthop_loading') AND datconnlimit <> -2
      AND (datname <> 'postgres' OR EXISTS (SELECT FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't')))
) AS cluster
