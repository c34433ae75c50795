import type Docker from "dockerode";
import { databaseFile, FILES } from "../../../../agent/backups/format.ts";
import { POSTGRES } from "../../../../postgres/config.ts";
import { type Cluster, DUMP, databaseUrl } from "../../../../postgres/dump.ts";
import { extensionsOf } from "../../../../stacks/components/postgres.ts";
import { readScript } from "../../../../stacks/scripts.ts";
import { exec, execOrFail } from "../../../host/engine/exec.ts";
import type { Host } from "../../../host/host.ts";
import { runSql } from "../../../host/psql.ts";
import { Failure, reasonOf } from "../../../terminal/failure.ts";
import { runningHolder } from "../../holders.ts";
import type { Entry } from "../../manifest.ts";
import { holdsForeignJobs } from "../../scope.ts";
import type { Loaded, Loading } from "../job.ts";
import { Database, quoted, script } from "./database.ts";
import { DUMP_FILE, LIVE, withPrivateServer } from "./private-server.ts";
import { jobCancellations } from "./queues.ts";
import { signOuts, type Table } from "./sessions.ts";

export function loadPostgres(job: Loading): Promise<Loaded> {
  return withPrivateServer(job, (server, major) => fill(job, server, major).catch(withAdvice));
}

async function fill(job: Loading, server: Docker.Container, major: number): Promise<Loaded> {
  const { host, source } = job;
  const saved = source.manifest.parts.postgres as Entry<"postgres">;
  if (major < saved.major)
    throw new Failure(
      `The backup is from Postgres ${saved.major}, and the host runs ${major}. Deploy ${saved.major} or later.`,
    );
  // An import comes first, so that its SQL has none of the rights that the live roles were given.
  const imported = await source.makeAppDatabase?.(job, server, major);
  const live = await readLiveCluster(host);
  const roles = createRoles([POSTGRES.role, ...saved.roles, ...(live?.roles ?? [])]);
  // A backup in format 1 or 2 has only the roles' names.
  await runSql(server, `${roles}\n${saved.globals ?? live?.globals ?? ""}`, "template1");

  const receive = (file: string) => source.feed(file, server, ["sh", "-c", 'cat >"$0"', DUMP_FILE]);
  if (!imported) await receive(FILES.postgres);
  const app = imported ?? (await loadAppDatabase(job, new Database(server, POSTGRES.database, DUMP_FILE)));
  const problems = [...(app.problems ?? [])];
  const load = async (name: string) => {
    const database = new Database(server, name, DUMP_FILE);
    await database.create();
    problems.push(...(await database.load()));
    await database.finish();
  };

  const others = saved.databases?.map(({ name }) => name) ?? [];
  for (const [index, name] of others.entries()) {
    await receive(databaseFile(index + 1));
    await load(name);
  }
  const notes = [...(app.notes ?? [])];
  const noun = imported ? "import" : "backup";
  for (const name of live?.databases.filter((each) => !others.includes(each)) ?? []) {
    const dump = [...DUMP, `--host=${LIVE}`, `--file=${DUMP_FILE}`, databaseUrl(name)];
    await execOrFail(server, dump, { timeoutMs: Infinity });
    await load(name);
    notes.push(`The ${noun} holds no database ${JSON.stringify(name)}, so that stays as it is.`);
  }
  if (!live)
    notes.push(
      `Postgres did not answer, so any database that the ${noun} lacks is only in the replaced data.`,
    );
  const found = others.length > 0 ? { ...app.found, databases: others.length + 1 } : app.found;
  return { ...app, found, notes, problems };
}

/** A script for psql that creates those of the roles that are missing. */
export function createRoles(names: readonly string[]): string {
  return `SELECT DISTINCT format('CREATE ROLE %I', name) FROM json_array_elements_text(${quoted(JSON.stringify(names))}::json) name
    WHERE name NOT IN (SELECT rolname FROM pg_roles) \\gexec`;
}

async function loadAppDatabase(job: Loading, database: Database): Promise<Loaded> {
  const { environment } = job.host;
  await database.create();
  const problems = await database.loadWith(extensionsOf(environment));

  const tables: Table[] = JSON.parse(await database.sql(script("tables.sql")));
  const counted = await database.sql(tables.map(({ sql }) => `SELECT count(*) FROM ONLY ${sql};`).join("\n"));
  const counts = counted.split("\n").map(Number);
  const sessions = signOuts(tables, job.emptyTables);
  if (typeof sessions === "string") throw new Failure(sessions);
  const queues = holdsForeignJobs(environment, job.source.manifest, job.withJobs)
    ? jobCancellations(tables)
    : [];
  const statements = [...sessions, ...queues].map(({ statement }) => statement).join(";\n");
  if (statements)
    await database.sql(
      `SELECT ${quoted(statements)} AS statements \\gset\n${script("without-triggers.sql")}`,
    );
  await database.finish();
  return {
    found: { tables: tables.length, rows: counts.reduce((sum, count) => sum + count, 0) },
    rowsByTable: Object.fromEntries(tables.map(({ sql }, index) => [sql, counts[index] ?? 0])),
    signedOutOf: sessions.map(({ table }) => table.name),
    notes: queues.map(
      ({ library }) =>
        `The jobs that were queued in ${library} are cancelled. --with-jobs lets them run here.`,
    ),
    problems,
  };
}

/** Undefined if the live server is down, which is one reason to restore. */
async function readLiveCluster(host: Host): Promise<Cluster | undefined> {
  const server = await runningHolder(host, "postgres");
  const answers = server && (await exec(server, ["pg_isready"]).catch(() => undefined))?.code === 0;
  return answers
    ? JSON.parse(await runSql(server, readScript("postgres/cluster.sql"), "postgres"))
    : undefined;
}

function withAdvice(error: unknown): never {
  const lacking = /extension (".+") is not available/.exec(reasonOf(error))?.[1];
  if (!lacking) throw error;
  throw new Failure(
    `The backup has the extension ${lacking}, and the host's Postgres lacks it. Name an image that has it in postgres.image, deploy, and restore again.`,
  );
}
