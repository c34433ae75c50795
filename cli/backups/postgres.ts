import type Docker from "dockerode";
import { POSTGRES } from "../../postgres/config.ts";
import {
  type Cluster,
  DUMP,
  databaseUrl,
  ROW_TOO_LARGE,
  stepAside,
  TURNS_GIVEN,
  untilQueriesQueue,
} from "../../postgres/dump.ts";
import { databaseFile, FILES } from "../../stacks/backups/format.ts";
import { readScript } from "../../stacks/scripts.ts";
import type { Host } from "../host/host.ts";
import type { Lock } from "../host/lock/lock.ts";
import { runSql } from "../host/psql.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import type { Save } from "./folder.ts";
import { unitHolding } from "./holders.ts";
import type { Digest, Entry } from "./manifest.ts";
import { download } from "./transfer.ts";
import { withHelper } from "./volumes/helpers.ts";

const QUEUED = "queries are queued behind a change to a table, which waits for the dump";

/** Logical dumps hold no password, and a later major version can load them. pg_dump has a container, and so memory, of its own. */
export async function copyPostgres(
  host: Host,
  lock: Lock,
  saveAs: (file: string) => Save,
): Promise<Entry<"postgres">> {
  const { image, user, mounts, memoryMb } = await host.runtime.blueprint(await unitHolding(host, "postgres"));
  const env = {
    PGHOST: POSTGRES.sharedSocketDirectory,
    PGOPTIONS: "-c client_connection_check_interval=100ms",
  };
  const needs = { image, user, memoryMb, env, mounts: mounts.map((mount) => ({ ...mount, readOnly: true })) };
  return withHelper(host, lock, needs, async (client) => {
    const cluster: Cluster = JSON.parse(await psql(client, readScript("postgres/cluster.sql")));
    const databases = [];
    for (const [index, name] of cluster.databases.entries())
      databases.push({ name, ...(await dumpGivingWay(client, name, saveAs(databaseFile(index + 1)))) });
    return {
      ...(await dumpGivingWay(client, POSTGRES.database, saveAs(FILES.postgres))),
      ...cluster,
      databases,
    };
  }).catch((error) => {
    throw reasonOf(error).includes("out of memory") ? new Failure(ROW_TOO_LARGE) : error;
  });
}

async function dumpGivingWay(server: Docker.Container, database: string, save: Save): Promise<Digest> {
  const dump = () => download(server, [...DUMP, databaseUrl(database)], save);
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

const psql = (server: Docker.Container, script: string) => runSql(server, script, "postgres");
