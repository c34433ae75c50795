/** Makes the app's database in a restore's private server, from a dump that nobody has vouched for. */
import { Readable } from "node:stream";
import type Docker from "dockerode";
import { POSTGRES } from "../../../postgres/config.ts";
import { createExtensions } from "../../../postgres/extensions.ts";
import { NO_SESSION_LIMITS } from "../../../postgres/parameters.ts";
import { extensionsOf } from "../../../stacks/components/postgres.ts";
import { readScript } from "../../../stacks/scripts.ts";
import type { Job, Loaded } from "../../backups/restore/job.ts";
import { createRoles } from "../../backups/restore/postgres/cluster.ts";
import { Database, quoted, script } from "../../backups/restore/postgres/database.ts";
import { DUMP_FILE } from "../../backups/restore/postgres/private-server.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import { runSql } from "../../host/psql.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { printable } from "../../terminal/text.ts";
import { type Dump, readArchive, readPlain } from "./dump.ts";
import type { DumpFile } from "./file.ts";
import { EXTENSION_SCHEMAS, isProviderExtension } from "./providers.ts";
import { dumpRemote, type Remote, tooNew } from "./remote.ts";
import { Selection } from "./selection.ts";
import { psqlAsApp, Refused, run } from "./session.ts";
import type { Survey } from "./survey.ts";

const { role: APP, database: DATABASE } = POSTGRES;

const ownScript = (name: string) =>
  `\\set app ${APP}\n\\set unlimited '${NO_SESSION_LIMITS.join(" ")}'\n${readScript(`cli/db/import/${name}`)}`;

export async function loadImport(
  job: Job,
  server: Docker.Container,
  major: number,
  origin: DumpFile | Remote,
): Promise<Loaded> {
  const database = new Database(server, DATABASE, DUMP_FILE);
  const dump = await receive(job, server, database, origin);
  const { survey } = dump;
  if (survey.major > major) throw tooNew(origin.name, survey.major, major);
  const selection = new Selection(survey);

  await runSql(
    server,
    `${createRoles([APP, ...survey.roles])}\nCREATE DATABASE ${DATABASE} OWNER ${APP}`,
    "template1",
  );
  // Before any of the dump has run, so that nothing of it can stand in for what an extension's script calls.
  const lacking = await addExtensions(database, survey, selection);
  await database.sql(`SET search_path = public;\n${createExtensions(extensionsOf(job.host.environment))}`);
  await database.sql(`${script("relax.sql")}\n${ownScript("open.sql")}`);
  const admit = 'echo "$0" >>"$ACCESS_FILE" && pg_ctl reload --silent && touch "$1"';
  await execOrFail(server, ["sh", "-c", admit, `local ${DATABASE} ${APP} trust`, DUMP_FILE]);

  await dump.load(selection).catch((error) => {
    throw error instanceof Refused
      ? new Failure(`${error.message}\n${adviceOn(error.message, lacking)}`)
      : error;
  });

  const rowsByTable = await countRows(server, database);
  const security = await rowSecurity(database);
  await database.sql(ownScript("close.sql"));
  await database.finish();
  const leftOut = [
    "the old server's roles and grants, since the app's role now owns everything",
    ...selection.leftOut,
  ];
  const unasked = lacking.filter(isProviderExtension);
  if (unasked.length > 0)
    leftOut.push(`the provider's extensions that the image lacks: ${unasked.join(", ")}`);
  const problems = lacking
    .filter((name) => !isProviderExtension(name))
    .map(
      (name) =>
        `The image lacks the extension ${name}, so that is left out. No table, index or view is built on it. If a function or the app calls it, name an image that has it in postgres.image, deploy, and import again.`,
    );
  const counts = Object.values(rowsByTable);
  return {
    found: { tables: counts.length, rows: counts.reduce((sum, count) => sum + count, 0) },
    rowsByTable,
    notes: [["Left out:", ...leftOut].join("\n  - "), ...security],
    problems,
  };
}

async function receive(
  job: Job,
  server: Docker.Container,
  database: Database,
  origin: DumpFile | Remote,
): Promise<Dump> {
  if ("url" in origin) await dumpRemote(job, origin, DUMP_FILE);
  else if (origin.survey) return readPlain(server, origin, origin.survey);
  else {
    const bytes = Readable.from(origin.read("Sending the dump"), { objectMode: false });
    await run(server, ["sh", "-c", 'cat >"$0"', DUMP_FILE], bytes);
  }
  return readArchive(server, database, origin.name, DUMP_FILE);
}

/** Creates each of the dump's extensions where the dump has it. Returns those that the image lacks. */
async function addExtensions(database: Database, survey: Survey, selection: Selection): Promise<string[]> {
  const lacking: string[] = [];
  for (const [name, schema] of survey.extensions) {
    // A backup that has pg_cron cannot be restored.
    if (name === "pg_cron") {
      selection.leaveOutOf("cron");
      continue;
    }
    const create = `BEGIN;
      SELECT format('CREATE SCHEMA %I AUTHORIZATION ${APP}', ${quoted(schema)})
        WHERE ${quoted(schema)} NOT IN (SELECT nspname FROM pg_namespace) \\gexec
      SELECT format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %I', ${quoted(name)}, ${quoted(schema)}) \\gexec
      COMMIT`;
    await database.sql(create).catch((error) => {
      if (!/is not available|is not installed|could not (access file|load library)/.test(reasonOf(error)))
        throw new Failure(printable(`The dump's extension ${name} could not be created. ${reasonOf(error)}`));
      lacking.push(name);
    });
  }
  const homes = EXTENSION_SCHEMAS.filter((schema) => [...survey.extensions.values()].includes(schema));
  if (homes.length > 0)
    await database.sql(`ALTER DATABASE ${DATABASE} SET search_path = "$user", public, ${homes.join(", ")}`);
  return lacking;
}

function adviceOn(fault: string, lacking: readonly string[]): string {
  if (/could not (read|uncompress|find block)/.test(fault))
    return "The file is cut short or damaged. Fetch it again.";
  if (/permission denied|must be (superuser|owner)/.test(fault))
    return "An import runs with the rights of the app's role, which is no superuser. Take that object out of the source, and import again.";
  if (/"auth(\.\w+)?" does not exist/.test(fault))
    return "The dump refers to Supabase's schema auth, and does not hold it. Import from the database's URL, or from a pg_dump of all its schemas.";
  const own = lacking.filter((name) => !isProviderExtension(name));
  if (lacking.length > 0 && fault.includes("does not exist"))
    return `The host's Postgres lacks these extensions of the dump: ${printable((own.length > 0 ? own : lacking).join(", "))}. Name an image that has them in postgres.image, deploy, and import again.`;
  return "Mend that in the source, and import again.";
}

/** As the app's role, because planning a query can call the dump's functions. */
async function countRows(server: Docker.Container, database: Database): Promise<Record<string, number>> {
  const tables: string[] = JSON.parse(
    await database.sql(`SELECT coalesce(json_agg(oid::regclass::text ORDER BY relnamespace, relname), '[]')
      FROM pg_class WHERE relkind = 'r' AND relpersistence <> 't' AND relowner = '${APP}'::regrole`),
  );
  const queries = tables.map((name) => `SELECT ${quoted(`SELECT count(*) FROM ONLY ${name}`)} \\gexec\n`);
  const counts = (await psqlAsApp(server, queries)).split("\n");
  return Object.fromEntries(tables.map((name, index) => [name, Number(counts[index])]));
}

/** The app now owns the tables, which changes whom their policies bind. */
async function rowSecurity(database: Database): Promise<string[]> {
  const tables: { name: string; isForced: boolean }[] = JSON.parse(
    await database.sql(`SELECT coalesce(json_agg(json_build_object(
      'name', oid::regclass::text, 'isForced', relforcerowsecurity) ORDER BY relname), '[]')
      FROM pg_class WHERE relrowsecurity`),
  );
  const forced = tables.filter(({ isForced }) => isForced).map(({ name }) => name);
  const notes = [];
  if (tables.length > forced.length)
    notes.push(
      "The row-level security policies are kept, but do not bind a table's owner. So the app sees every row, and must check access itself.",
    );
  if (forced.length > 0)
    notes.push(
      `Row-level security is forced on ${forced.join(", ")}. There the app sees only the rows that a policy gives to PUBLIC or to the role ${APP}.`,
    );
  return notes;
}
