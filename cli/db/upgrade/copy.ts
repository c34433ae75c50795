/** Copies the live cluster into a new one, by dump and restore with the new image's programs. */
import { Readable } from "node:stream";
import type Docker from "dockerode";
import { ALLOW_BACKUPS, POSTGRES, postgresArguments } from "../../../postgres/config.ts";
import { type Cluster, DUMP, databaseUrl } from "../../../postgres/dump.ts";
import { preloadArguments } from "../../../postgres/extensions.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { readScript } from "../../../stacks/scripts.ts";
import { holderOf, unitHolding } from "../../backups/holders.ts";
import { inHelper, type Job } from "../../backups/restore/job.ts";
import { discardLoaded } from "../../backups/restore/load.ts";
import { Database, SESSION_OPTIONS } from "../../backups/restore/postgres/database.ts";
import {
  DUMP_FILE,
  LIVE,
  privateContainer,
  startPrivateServer,
  stopPrivateServer,
} from "../../backups/restore/postgres/private-server.ts";
import { mounted, mountsFor } from "../../backups/restore/records.ts";
import { watchingRoom } from "../../backups/restore/room.ts";
import { LOADING_FOLDER, storeVolume } from "../../backups/restore/store.ts";
import { exec, execOrFail } from "../../host/engine/exec.ts";
import { KEEPS_OWNERS } from "../../host/engine/task.ts";
import { runSql } from "../../host/psql.ts";
import type { Interruption } from "../../ship/interruption.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";

/** In the loading folder. It becomes the new major version's folder. */
export const LOADED = "upgraded";

const ROLES = `SELECT format('CREATE ROLE %I;', rolname) FROM pg_authid WHERE rolname !~ '^(pg_|postgres$)';
SELECT format('ALTER ROLE %I PASSWORD %L;', rolname, rolpassword) FROM pg_authid WHERE rolpassword IS NOT NULL`;
const HAS_OWN_OBJECTS = "SELECT EXISTS (SELECT FROM pg_depend WHERE objid >= 16384)";

export interface Copying {
  readonly postgres: Extract<Environment["postgres"], object>;
  readonly interruption: Interruption;
  /** A trial copies no rows, and leaves the live server open to its clients. */
  readonly isTrial: boolean;
}

/** What the live server holds outside any one database. */
interface Globals {
  readonly roles: string;
  readonly databases: readonly string[];
  /** What ALTER SYSTEM set. */
  readonly settings: string;
}

/** Returns what came over incomplete. Unless it is a trial, the live server takes no client until it restarts. */
export async function copyCluster(job: Job, copying: Copying): Promise<string[]> {
  const { postgres, interruption, isTrial } = copying;
  const { host } = job;
  const live = await holderOf(host, "postgres");
  const model = {
    ...(await host.runtime.blueprint(await unitHolding(host, "postgres"))),
    image: postgres.image,
    memoryMb: postgres.memoryMb,
    command: [...postgresArguments(postgres), ...preloadArguments(postgres.extensions)],
  };
  await discardLoaded(job);
  return inHelper(job, privateContainer(job, model, `${LOADED}/docker`), async (server) => {
    const copy = async () => {
      await makeLoadingFolder(job, server);
      await startPrivateServer(server, model);
      const problems = isTrial
        ? await fill(server, live, copying)
        : await whileFenced(live, () => fill(server, live, copying));
      if (!isTrial) await stopPrivateServer(server);
      return problems;
    };
    return interruption.unless(watchingRoom(job, copy()));
  }).catch((error) => {
    const lacking = /extension (".+") is not available/.exec(reasonOf(error))?.[1];
    if (!lacking) throw error;
    throw new Failure(
      `A database has the extension ${lacking}, and ${postgres.image} lacks it. Name an image that has it in postgres.image, or drop the extension first.`,
    );
  });
}

/** The volume belongs to the old image's user, whose ID may be another. */
async function makeLoadingFolder(job: Job, server: Docker.Container): Promise<void> {
  const ids = (await execOrFail(server, ["sh", "-c", 'echo "$(id -u):$(id -g)"'])).trim();
  const folder = { volume: storeVolume(job, "postgres"), path: LOADING_FOLDER };
  await inHelper(job, { mounts: mountsFor([folder]), capabilities: KEEPS_OWNERS }, (helper) =>
    execOrFail(helper, ["sh", "-ec", 'mkdir "$0"; chown "$1" "$0"', mounted(folder), ids]),
  );
}

async function whileFenced<T>(live: Docker.Container, act: () => Promise<T>): Promise<T> {
  const startedAt = async () => (await live.inspect()).State.StartedAt;
  const before = await startedAt();
  const fence = [
    "sh",
    "-c",
    readScript("cli/db/upgrade/fence.sh"),
    "fence",
    POSTGRES.accessFile,
    POSTGRES.sharedSocketDirectory,
  ];
  await execOrFail(live, fence, { env: { PGOPTIONS: SESSION_OPTIONS }, timeoutMs: Infinity });
  const result = await act();
  if ((await startedAt()) === before) return result;
  throw new Failure(
    "Postgres restarted while its data was copied, so the copy may lack a write. Run this again.",
  );
}

async function readGlobals(live: Docker.Container): Promise<Globals> {
  const ask = (sql: string, database = "postgres") =>
    runSql(live, sql, `${databaseUrl(database)}?host=${POSTGRES.sharedSocketDirectory}`);
  const [cluster, roles, hasTemplate, settings] = await Promise.all([
    ask(readScript("postgres/cluster.sql")).then((text): Cluster => JSON.parse(text)),
    ask(ROLES),
    ask(HAS_OWN_OBJECTS, "template1"),
    ask("SELECT pg_read_file('postgresql.auto.conf')"),
  ]);
  return {
    roles: `${roles}\n${cluster.globals}`,
    databases: [POSTGRES.database, ...cluster.databases, ...(hasTemplate === "t" ? ["template1"] : [])],
    settings,
  };
}

async function fill(
  server: Docker.Container,
  live: Docker.Container,
  { postgres, isTrial }: Copying,
): Promise<string[]> {
  const { roles, databases, settings } = await readGlobals(live);
  // An error's context would show a password's verifier.
  await runSql(server, `\\set VERBOSITY terse\n${roles}`, "template1");
  if (isTrial) await runSql(live, `CALL ${ALLOW_BACKUPS}`, "postgres");
  // Until the fence is up, only the backups' role can come in from here. Some of PGOPTIONS need a superuser.
  const dump = isTrial
    ? ["env", "PGOPTIONS=", ...DUMP, "--schema-only", `--username=${POSTGRES.backupRole}`]
    : [...DUMP, "--compress=1"];

  const problems = [];
  for (const name of databases) {
    const from = [`--host=${LIVE}`, `--file=${DUMP_FILE}`, databaseUrl(name)];
    await execOrFail(server, [...dump, ...from], { timeoutMs: Infinity });
    const database = new Database(server, name, DUMP_FILE);
    if (name !== "template1") await database.create();
    const isApp = name === POSTGRES.database;
    problems.push(...(await (isApp ? database.loadWith(postgres.extensions) : database.load())));
    await database.finish();
  }
  await carrySettings(server, settings, postgres.image);
  return problems;
}

async function carrySettings(server: Docker.Container, settings: string, image: string): Promise<void> {
  const writeAndRead = ["sh", "-ec", 'cat >"$PGDATA/postgresql.auto.conf"; postgres -C port'];
  const { code, stderr } = await exec(server, writeAndRead, { stdin: Readable.from([`${settings}\n`]) });
  if (code === 0) return;
  throw new Failure(
    `${image} refuses a setting that ALTER SYSTEM made. Remove it with ALTER SYSTEM RESET.\n${stderr.trim()}`,
  );
}
