import type Docker from "dockerode";
import { POSTGRES } from "../../postgres/config.ts";
import { DUMP, ROLE_NAMES, stepAside, TURNS_GIVEN, untilQueriesQueue } from "../../postgres/dump.ts";
import { aroundRestore } from "../../postgres/extensions.ts";
import { extensionsOf } from "../../stacks/components/postgres.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { runSql } from "../host/psql.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import type { Save } from "./folder.ts";
import type { Digest, Entry } from "./manifest.ts";
import { type Table, tablesToEmpty } from "./sessions.ts";
import { holderOf, type Staged, type Staging } from "./staged.ts";
import { download, type Feed, feedOf } from "./transfer.ts";

const LIVE = POSTGRES.database;
const RESTORING = `${LIVE}_restoring`;
const REPLACED = `${LIVE}_replaced`;

const QUEUED = "queries are queued behind a change to a table, which waits for the dump";

const TABLES = `SELECT coalesce(json_agg(found), '[]') FROM (
  SELECT format('%I.%I', table_schema, table_name) AS sql, table_schema AS schema, table_name AS name, json_agg(column_name) AS columns
  FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
  WHERE table_type = 'BASE TABLE' AND table_schema NOT IN ('pg_catalog', 'information_schema')
  GROUP BY table_schema, table_name ORDER BY 1) found`;

/** One snapshot, as a logical dump: it holds no password, and a later major version can load it. */
export async function copyPostgres(server: Docker.Container, save: Save): Promise<Entry<"postgres">> {
  const major = await majorOf(server);
  const roles = await psql(server, ROLE_NAMES);
  return { ...(await dumpGivingWay(server, save)), major, roles: JSON.parse(roles) };
}

async function dumpGivingWay(server: Docker.Container, save: Save): Promise<Digest> {
  const dump = () => download(server, [...DUMP, LIVE], save);
  for (let turn = 0; ; turn++) {
    const since = await psql(server, "SELECT now()");
    const dumping = dump();
    // The watcher ends with the lock. If it fails, the dump does without it.
    const queued = psql(server, untilQueriesQueue(since)).then(
      () => undefined,
      () => dumping,
    );
    const digest = await Promise.race([dumping, queued]);
    if (digest) return digest;
    if (turn === TURNS_GIVEN) {
      console.error(
        `Warning: ${QUEUED}. It has given way ${TURNS_GIVEN} times, so they wait until it is done.`,
      );
      return dumping;
    }
    console.error(`Giving way: ${QUEUED}. It starts again once that change has ended.`);
    await Promise.all([psql(server, stepAside(since)), dumping.catch(() => {})]);
  }
}

/** Loads a dump into a database beside the live one. Returns its tables, and a way to run SQL in it. */
export async function loadPostgres(
  server: Docker.Container,
  environment: Environment,
  dump: Entry<"postgres">,
  feed: Feed,
): Promise<{ tables: Table[]; sql(script: string): Promise<string> }> {
  const sql = (script: string) => psql(server, script, RESTORING);
  const major = await majorOf(server);
  if (major < dump.major)
    throw new Failure(
      `The backup is from Postgres ${dump.major}, and the host runs ${major}. Deploy ${dump.major} or later.`,
    );

  await discardPostgres(server);
  // Grants in the dump may name roles that an operator made on the old host.
  const roles = Buffer.from(JSON.stringify(dump.roles)).toString("base64");
  await psql(
    server,
    `SELECT format('CREATE ROLE %I', name) FROM json_array_elements_text(convert_from(decode('${roles}', 'base64'), 'UTF8')::json) name
    WHERE name NOT IN (SELECT rolname FROM pg_roles) \\gexec
    CREATE DATABASE ${RESTORING} OWNER ${POSTGRES.role} TEMPLATE template0`,
  );
  // The backup may be from before one of them was listed.
  const { before, after } = aroundRestore(extensionsOf(environment));
  if (before) await sql(before);
  await load(server, feed);
  await sql(after);
  return { tables: JSON.parse(await sql(TABLES)), sql };
}

export async function stagePostgres(staging: Staging<"postgres">): Promise<Staged> {
  const { host, lock, source, emptyTables: alsoEmpty } = staging;
  const server = lock.tether(await holderOf(host, "postgres"));
  staging.finallyRun(() => discardPostgres(server));
  const loaded = await loadPostgres(server, host.environment, source, feedOf(source));
  const tables = tablesToEmpty(loaded.tables, alsoEmpty);
  if (typeof tables === "string") throw new Failure(tables);
  await loaded.sql(`${tables.map(({ sql }) => `DELETE FROM ${sql};`).join("\n")} ANALYZE`);

  return {
    emptied: tables.map(({ name }) => name),
    swap: () => exchange(server, { out: REPLACED, in: RESTORING }),
    async swapBack() {
      const swapped = await psql(server, `SELECT 1 FROM pg_database WHERE datname = '${REPLACED}'`);
      if (swapped) await exchange(server, { out: RESTORING, in: REPLACED });
    },
  };
}

async function load(server: Docker.Container, feed: Feed): Promise<void> {
  const command = ["pg_restore", "--exit-on-error", `--dbname=${RESTORING}`];
  await feed(server, command, "Loading Postgres").catch((error) => {
    const lacking = /extension (".+") is not available/.exec(reasonOf(error))?.[1];
    if (!lacking) throw error;
    throw new Failure(
      `The backup has the extension ${lacking}, and the host's Postgres lacks it. Name an image that has it in postgres.image, deploy, and restore again.`,
    );
  });
}

/** Drops whichever database is not the live one. */
async function discardPostgres(server: Docker.Container): Promise<void> {
  await psql(
    server,
    [RESTORING, REPLACED].map((name) => `DROP DATABASE IF EXISTS ${name} (FORCE);`).join("\n"),
  );
}

/** One transaction, so there is always a live database. */
async function exchange(server: Docker.Container, names: { out: string; in: string }): Promise<void> {
  await psql(
    server,
    `SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname IN ('${LIVE}', '${names.in}');
    BEGIN;
    ALTER DATABASE ${LIVE} RENAME TO ${names.out};
    ALTER DATABASE ${names.in} RENAME TO ${LIVE};
    COMMIT`,
  );
}

async function majorOf(server: Docker.Container): Promise<number> {
  return Math.floor(Number(await psql(server, "SHOW server_version_num", "postgres", 30_000)) / 10_000);
}

function psql(server: Docker.Container, script: string, database = "postgres", timeoutMs?: number) {
  return runSql(server, script, database, timeoutMs);
}
