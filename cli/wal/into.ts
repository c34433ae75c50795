/** `restore --at --into`: a second database in the live server. It gets its name only once it is whole. */

import type Docker from "dockerode";
import { FILES } from "../../agent/backups/format.ts";
import { POSTGRES } from "../../postgres/config.ts";
import { extensionsOf } from "../../stacks/components/postgres.ts";
import { dockerName } from "../../stacks/names.ts";
import { withHelper } from "../backups/helpers.ts";
import { holderOf, unitHolding } from "../backups/holders.ts";
import type { Source } from "../backups/restore/job.ts";
import { createRoles } from "../backups/restore/postgres/cluster.ts";
import { Database, SESSION_OPTIONS } from "../backups/restore/postgres/database.ts";
import { LIVE } from "../backups/restore/postgres/private-server.ts";
import { refuseHalfRestored } from "../backups/restore/records.ts";
import { watchingRoom } from "../backups/restore/room.ts";
import type { Host } from "../host/host.ts";
import { withLock } from "../host/lock/lock.ts";
import { runSql } from "../host/psql.ts";
import { Failure } from "../terminal/failure.ts";

/** postgres/cluster.sql leaves it out of backups. */
const LOADING = "firsthop_loading";
const DROP_LOADING = `DROP DATABASE IF EXISTS ${LOADING} WITH (FORCE);`;
const DUMP_FILE = `${POSTGRES.volumeDirectory}/dump`;

export async function checkNewDatabase(host: Host, name: string): Promise<void> {
  if (!/^[a-z_][a-z0-9_]{0,62}$/.test(name) || name === LOADING)
    throw new Failure(
      `--into ${JSON.stringify(name)} cannot name the database. Use up to 63 lower-case letters, digits and underscores, such as before_drop.`,
    );
  await refuseHalfRestored(host.runtime.docker, host);
  const query = `SELECT 1 FROM pg_database WHERE datname = '${name}'`;
  if (await runSql(await holderOf(host, "postgres"), query, "template1"))
    throw new Failure(`${host.environment.id} has a database ${name} already. Give --into another name.`);
}

/** Returns what came back incomplete. */
export function loadInto(host: Host, source: Source, name: string): Promise<string[]> {
  const { docker } = host.runtime;
  return withLock(docker, host, "restore", async (lock) => {
    const live = await holderOf(host, "postgres");
    const { image, user, memoryMb, tmpfs } = await host.runtime.blueprint(
      await unitHolding(host, "postgres"),
    );
    const needs = {
      image,
      user,
      memoryMb,
      tmpfs,
      isExpendable: true,
      env: { PGHOST: LIVE, PGOPTIONS: SESSION_OPTIONS, LC_ALL: "C" },
      mounts: [
        { volume: "", target: POSTGRES.volumeDirectory },
        { volume: dockerName(host.owner, "postgres"), target: LIVE, readOnly: true, noCopy: true },
      ],
      volumesFrom: source.volumesFrom,
    };
    try {
      await runSql(live, creation(source), "template1");
      const problems = await withHelper(host, lock, needs, (client) =>
        watchingRoom({ host, lock }, load(host, source, client)),
      );
      await runSql(live, `ALTER DATABASE ${LOADING} RENAME TO "${name}"`, "template1");
      return problems;
    } finally {
      await runSql(live, DROP_LOADING, "template1");
    }
  });
}

/** A role that was dropped since comes back without a login, as the owner of what was its own. */
function creation({ manifest }: Source): string {
  return `${DROP_LOADING}
    CREATE DATABASE ${LOADING} OWNER ${POSTGRES.role} TEMPLATE template0;
    ${createRoles(manifest.parts.postgres?.roles ?? [])}`;
}

async function load(host: Host, source: Source, client: Docker.Container): Promise<string[]> {
  await source.feed(FILES.postgres, client, ["sh", "-c", 'cat >"$0"', DUMP_FILE]);
  const database = new Database(client, LOADING, DUMP_FILE);
  const problems = await database.loadWith(extensionsOf(host.environment));
  await database.finish();
  return problems;
}
