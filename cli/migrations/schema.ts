/** Tells whether the built-in Postgres's schema is the one that a release served on. */
import type Docker from "dockerode";
import { POSTGRES } from "../../postgres/config.ts";
import { postgresKind } from "../../stacks/components/postgres.ts";
import type { Owner } from "../../stacks/names.ts";
import { readScript } from "../../stacks/scripts.ts";
import { listContainers } from "../host/engine/containers.ts";
import { readLedger, writeLedger } from "../host/history/ledger.ts";
import { runSql } from "../host/psql.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";

export const SCHEMA_SQL = readScript("cli/migrations/schema.sql");
const TIMEOUT_MS = 10_000;

/** Undefined if the environment has none of its own running, or it is on a node out of reach. */
export async function findPostgres(runtime: Runtime, owner: Owner): Promise<Docker.Container | undefined> {
  const docker = await runtime.everywhere();
  const found = await listContainers(docker, owner, (role) => role === postgresKind.role);
  const running = found.find(({ State }) => State === "running");
  return running && docker.getContainer(running.Id);
}

export function fingerprintOf(postgres: Docker.Container): Promise<string> {
  return runSql(postgres, SCHEMA_SQL, POSTGRES.database, TIMEOUT_MS);
}

/** Undefined if it cannot be read, which must stop neither a release nor a rollback. */
export function currentSchema(runtime: Runtime, owner: Owner): Promise<string | undefined> {
  return findPostgres(runtime, owner)
    .then((postgres) => postgres && fingerprintOf(postgres))
    .catch(() => undefined);
}

/** For the holder of the lock. A release keeps the schema that it first served on. */
export async function recordSchema(docker: Docker, owner: Owner, id: string, schema?: string): Promise<void> {
  if (!schema) return;
  const ledger = await readLedger(docker, owner);
  const entries = ledger.entries.map((entry) =>
    entry.id === id ? { ...entry, schema: entry.schema ?? schema } : entry,
  );
  await writeLedger(docker, owner, { ...ledger, entries });
}

/** A sentence for whoever rolls back to the release with this ID. */
export async function schemaSince(runtime: Runtime, owner: Owner, id: string): Promise<string> {
  const [{ entries }, now] = await Promise.all([
    readLedger(runtime.docker, owner),
    currentSchema(runtime, owner),
  ]);
  const then = entries.find((entry) => entry.id === id)?.schema;
  if (!now || !then) {
    const cause = now ? "that release has no record of it" : "no built-in Postgres answered";
    return `Whether the database's schema has changed since release ${id} is not known, as ${cause}.`;
  }
  return now === then
    ? `The database's schema has not changed since release ${id}.`
    : `The database's schema has changed since release ${id}, whose code will run on the new schema.`;
}
