/** Tells whether the built-in Postgres's schema is the one that a release served on. */
import type Docker from "dockerode";
import { POSTGRES } from "../../postgres/config.ts";
import { postgresKind } from "../../stacks/components/postgres.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import type { Owner } from "../../stacks/names.ts";
import { readScript } from "../../stacks/scripts.ts";
import { listContainers } from "../host/engine/containers.ts";
import { amendEntry, readLedger } from "../host/history/ledger.ts";
import { firstSchemaChange, offeredPoint, restoreAdvice } from "../host/history/restore-points.ts";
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
  if (schema) await amendEntry(docker, owner, id, (entry) => ({ ...entry, schema: entry.schema ?? schema }));
}

/** For whoever rolls back to the release with this ID: a sentence on the schema, and how to take a change of it back. */
export async function schemaSince(
  runtime: Runtime,
  environment: Environment,
  id: string,
): Promise<{ verdict: string; offer: string[] }> {
  const [{ entries }, now] = await Promise.all([
    readLedger(runtime.docker, environment),
    currentSchema(runtime, environment),
  ]);
  const then = entries.find((entry) => entry.id === id)?.schema;
  if (!now || !then) {
    const cause = now ? "that release has no record of it" : "no built-in Postgres answered";
    const verdict = `Whether the database's schema has changed since release ${id} is not known, as ${cause}.`;
    return { verdict, offer: [] };
  }
  if (now === then)
    return { verdict: `The database's schema has not changed since release ${id}.`, offer: [] };
  const verdict = `The database's schema has changed since release ${id}, whose code will run on the new schema.`;
  const change = firstSchemaChange(entries, id, now);
  const at = offeredPoint(environment, change?.restorePoint, Date.now());
  if (!change || !at) return { verdict, offer: [] };
  // A restore runs the migration of the release that is deployed.
  const lead = `After the rollback, this puts the database back to just before the migration of release ${change.id}:`;
  return { verdict, offer: [lead, ...restoreAdvice(environment, at)] };
}
