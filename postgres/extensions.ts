import { POSTGRES } from "./config.ts";

/** These work only if their library, of the same name, is loaded as the server starts. */
const PRELOADED = ["pg_search", "pg_stat_statements", "pgaudit", "timescaledb", "vchord"];

export const PRELOAD_SETTING = "shared_preload_libraries";

/** In one order, so that reordering the list restarts nothing. */
export function preloadsOf(extensions: readonly string[]): string[] {
  return PRELOADED.filter((name) => extensions.includes(name));
}

export function preloadArguments(extensions: readonly string[]): string[] {
  const libraries = preloadsOf(extensions).join(",");
  return libraries ? ["-c", `${PRELOAD_SETTING}=${libraries}`] : [];
}

/** Needs no escape in SQL's quotes. */
export const EXTENSION_NAME = /^[a-z0-9_][a-z0-9_-]{0,62}$/;

/**
 * A script for psql, as the superuser. What an extension brings is open to all roles, but for a schema of its own
 * and a foreign-data wrapper.
 */
export function createExtensions(names: readonly string[]): string {
  return `${names.map((name) => `CREATE EXTENSION IF NOT EXISTS "${name}" CASCADE;`).join("\n")}
WITH listed AS (SELECT oid, extnamespace FROM pg_extension WHERE extname IN ('${names.join("', '")}')),
member AS (
  SELECT classid, objid FROM pg_depend JOIN listed ON refobjid = listed.oid
  WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e')
SELECT format('GRANT USAGE ON SCHEMA %I TO ${POSTGRES.role}', nspname) FROM pg_namespace
WHERE NOT has_schema_privilege('${POSTGRES.role}', oid, 'USAGE')
  AND (oid IN (SELECT extnamespace FROM listed) OR (tableoid, oid) IN (TABLE member))
UNION ALL
SELECT format('GRANT USAGE ON FOREIGN DATA WRAPPER %I TO ${POSTGRES.role}', fdwname) FROM pg_foreign_data_wrapper
WHERE (tableoid, oid) IN (TABLE member) \\gexec`;
}

/** What to run before and after a dump is loaded. TimescaleDB's triggers would get in the way of its own catalog. */
export function aroundRestore(names: readonly string[]): { before: string; after: string } {
  const create = createExtensions(names);
  if (!names.includes("timescaledb")) return { before: "", after: create };
  return {
    before: "CREATE EXTENSION timescaledb; SELECT timescaledb_pre_restore()",
    after: `SELECT timescaledb_post_restore();\n${create}`,
  };
}

export interface InstalledExtension {
  readonly name: string;
  /** Whether a column, an index or anything else outside the extensions is built on it. */
  readonly isUsed: boolean;
  /** Whether the server was started with its library. */
  readonly isPreloaded: boolean;
}

/** Answers with a list of those, as JSON. */
export const INSTALLED_EXTENSIONS = `WITH RECURSIVE part AS (
  SELECT refobjid AS extension, classid, objid FROM pg_depend WHERE deptype = 'e'
  UNION SELECT extension, inside.classid, inside.objid FROM part
  JOIN pg_depend inside ON (inside.refclassid, inside.refobjid) = (part.classid, part.objid) AND deptype IN ('i', 'a'))
SELECT coalesce(json_agg(json_build_object(
  'name', extname,
  'isUsed', oid IN (
    SELECT extension FROM part JOIN pg_depend uses ON (uses.refclassid, uses.refobjid) = (part.classid, part.objid)
    WHERE deptype = 'n' AND uses.classid <> 'pg_extension'::regclass
      AND (uses.classid, uses.objid) NOT IN (SELECT classid, objid FROM part)),
  'isPreloaded', EXISTS (
    SELECT FROM pg_settings WHERE name = '${PRELOAD_SETTING}' AND source = 'command line'
      AND extname = ANY (string_to_array(setting, ',')))
)), '[]') FROM pg_extension`;
