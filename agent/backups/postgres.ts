/** Logical dumps, which hold no password, and which a later major version can load. */
import { text } from "node:stream/consumers";
import { ALLOW_BACKUPS, POSTGRES } from "../../postgres/config.ts";
import {
  type Cluster,
  DUMP,
  databaseUrl,
  ROW_TOO_LARGE,
  stepAside,
  TURNS_GIVEN,
  untilQueriesQueue,
} from "../../postgres/dump.ts";
import { PATHS } from "../config.ts";
import { outputOf } from "../programs.ts";
import { type Digest, databaseFile, FILES } from "./format.ts";
import { ResticError } from "./restic.ts";
import { NoRoom } from "./room.ts";
import { type Sink, saveSummed } from "./sink.ts";

/** The text of postgres/cluster.sql, which the bundler puts here. */
declare const CLUSTER_SQL: string;

const QUEUED = "queries are queued behind a change to a table, which waits for the dump";

/** None of restic's secrets. */
export const BACKUP_LOGIN = {
  PGHOST: `${PATHS.parts}/postgres`,
  PGUSER: POSTGRES.backupRole,
  // Otherwise Postgres misses a client only when the statement is done, and keeps its locks until then.
  PGOPTIONS: "-c client_connection_check_interval=100ms",
};

export async function sql(input: string, signal: AbortSignal): Promise<string> {
  const args = ["--no-psqlrc", "-qAt", "--set=ON_ERROR_STOP=1", "postgres"];
  return (await text(outputOf("psql", args, { env: BACKUP_LOGIN, input, signal }))).trim();
}

function unread(error: Error): never {
  if (error instanceof ResticError || error instanceof NoRoom) throw error;
  const reason = error.message.includes("out of memory") ? ROW_TOO_LARGE : error.message;
  throw new Error(`Postgres could not be read, so no backup was made. ${reason}`);
}

export async function readCluster(signal: AbortSignal): Promise<Cluster> {
  const script = `SET default_transaction_read_only = off; CALL ${ALLOW_BACKUPS}; ${CLUSTER_SQL}`;
  return JSON.parse(await sql(script, signal).catch(unread));
}

export async function savePostgres(sink: Sink, signal: AbortSignal) {
  const { major, roles, globals, databases: names } = await readCluster(signal);
  const databases = [];
  for (const [index, name] of names.entries())
    databases.push({
      name,
      ...(await dumpGivingWay(sink, name, databaseFile(index + 1), signal).catch(unread)),
    });
  const digest = await dumpGivingWay(sink, POSTGRES.database, FILES.postgres, signal).catch(unread);
  return { ...digest, major, roles, globals, databases };
}

async function dumpGivingWay(
  sink: Sink,
  database: string,
  file: string,
  signal: AbortSignal,
): Promise<Digest> {
  const [program = "", ...flags] = DUMP;
  const args = [...flags, ...(sink.compresses ? ["--compress=0"] : []), databaseUrl(database)];
  for (let turn = 0; ; turn++) {
    const since = await sql("SELECT now()", signal);
    const dumping = saveSummed(sink, file, outputOf(program, args, { env: BACKUP_LOGIN, signal }));
    const watching = new AbortController();
    // If the watcher fails, the dump does without it.
    const queued = sql(untilQueriesQueue(since), watching.signal).then(
      () => undefined,
      () => dumping,
    );
    const digest = await Promise.race([dumping, queued]).finally(() => watching.abort());
    if (digest) return digest;
    if (turn === TURNS_GIVEN) {
      console.log(
        `Warning: ${QUEUED}. It has given way ${TURNS_GIVEN} times, so they wait until it is done.`,
      );
      return dumping;
    }
    console.log(`Giving way: ${QUEUED}. It starts again once that change has ended.`);
    await Promise.all([sql(stepAside(since), signal), dumping.catch(() => {})]);
  }
}
