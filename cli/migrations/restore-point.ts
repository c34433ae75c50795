/** Runs a release's migration, and keeps the moment before it in the host's history. */

import { walConfig } from "../../stacks/backups/agent.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import type { Migration } from "../../stacks/steps.ts";
import { orWarn } from "../deploy/history/record.ts";
import { amendEntry } from "../host/history/ledger.ts";
import { offeredPoint, restoreAdvice } from "../host/history/restore-points.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { Failure } from "../terminal/failure.ts";
import type { Before } from "./locks.ts";
import { migrate, type Occasion } from "./migrate.ts";
import { currentSchema } from "./schema.ts";

/** `recorded` gives the release's ID, once it is in the history. Returns the migration's last lines. */
export async function migrateWithRestorePoint(
  host: { readonly runtime: Runtime; readonly environment: Environment },
  migration: Migration,
  occasion: Occasion,
  recorded: Promise<string | undefined>,
): Promise<string> {
  const { runtime, environment } = host;
  if (!walConfig(environment)) return migrate(host, migration, occasion);
  let first: Before | undefined;
  let written: Promise<unknown> | undefined;
  const onStart = (before: Before) => {
    // A run that is repeated may have committed something the first time.
    if (first) return;
    first = before;
    const point = { restorePoint: before.at, schemaBefore: before.schema };
    // Beside the migration, so that the deploy does not wait for it, and one that is killed has left it.
    written = recorded.then(async (id) => {
      if (id)
        await orWarn(amendEntry(runtime.docker, occasion.owner, id, (entry) => ({ ...entry, ...point })));
    });
  };
  try {
    return await migrate(host, migration, { ...occasion, onStart });
  } catch (error) {
    const at = offeredPoint(environment, first?.at, Date.now());
    if (!at || !(error instanceof Failure)) throw error;
    const schema = await currentSchema(runtime, occasion.owner);
    if (!schema || schema === first?.schema) throw error;
    const lead = "The migration had changed the schema. This puts the database back to just before it:";
    throw new Failure([error.message, lead, ...restoreAdvice(environment, at)].join("\n"));
  } finally {
    await written;
  }
}
