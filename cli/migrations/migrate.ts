/** Runs app.migrate, for a deploy or a restore, and again if it had to give way to the site's queries. */
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import type { Environment } from "../../stacks/description/environment.ts";
import type { Migration } from "../../stacks/steps.ts";
import type { TaskContext } from "../host/engine/task.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { Failure } from "../terminal/failure.ts";
import { type AttemptContext, attempt, type Outcome } from "./attempt.ts";
import { awaitHolders, type Before, describeWait, whyNotRetry } from "./locks.ts";
import { OPTION_REFUSED, withLockTimeout } from "./outside.ts";
import { findPostgres } from "./schema.ts";

const LONGEST_PAUSE_MS = 30_000;

export interface Occasion extends TaskContext {
  readonly lockId: string;
  /** Ends the sentence "The migration exited with 1". */
  readonly consequence: string;
  readonly say: (line: string) => void;
  /** Called before each run on the built-in Postgres. */
  readonly onStart?: (before: Before) => void;
}

type Context = Occasion & AttemptContext;

/** Returns its last lines. */
export async function migrate(
  { runtime, environment }: { readonly runtime: Runtime; readonly environment: Environment },
  migration: Migration,
  occasion: Occasion,
): Promise<string> {
  const { docker } = runtime;
  const isBuiltIn = typeof environment.postgres === "object";
  const postgres = isBuiltIn ? await findPostgres(runtime, occasion.owner) : undefined;
  const context = { ...occasion, postgres, lockTimeoutMs: environment.app?.migrateLockTimeout ?? 0 };
  occasion.say(`Migrating: ${migration.command.join(" ")}`);
  let outcome: Outcome;
  if (postgres) outcome = await withRetries(docker, postgres, migration, context);
  else if (environment.postgres) outcome = await onOutsidePostgres(docker, migration, context);
  else outcome = await attempt(docker, migration, context);
  const fault = migrationFault(migration, outcome, occasion.consequence);
  if (fault) throw fault;
  return outcome.output;
}

async function withRetries(
  docker: Docker,
  postgres: Docker.Container,
  migration: Migration,
  context: Context,
): Promise<Outcome> {
  const deadline = performance.now() + migration.timeoutMs;
  const timeLeft = () => deadline - performance.now();
  for (let pauseMs = 1000; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    const outcome = await attempt(docker, { ...migration, timeoutMs: timeLeft() }, context);
    const { code, output, wait, schema = "" } = outcome;
    if (!wait?.isCancelled || code === undefined) return outcome;

    const queries = wait.queued === 1 ? "1 query was" : `${wait.queued} queries were`;
    const cancelled = `The migration's statement was cancelled after app.migrateLockTimeout (${context.lockTimeoutMs / 1000} s), as ${queries} queued behind it. It waited for ${describeWait(wait)}.`;
    // One that exits with 0 may have skipped the statement, as psql does. Having ended, it is safe to run again.
    const reason = code === 0 ? undefined : await whyNotRetry(postgres, wait, { schema, output });
    if (reason) {
      throw new Failure(
        `The migration exited with ${code}${context.consequence}.\n${cancelled}\nIt was not run again: ${reason}. Its last lines:\n${output}`,
      );
    }
    context.say(`${cancelled} It runs again when that transaction has ended.`);
    const isFree = await awaitHolders(postgres, wait, timeLeft());
    if (!isFree || timeLeft() <= pauseMs) return { output, wait };
    await sleep(pauseMs);
  }
}

/** Nothing tells what a run that timed out on a lock has left there, so it is not repeated. */
async function onOutsidePostgres(docker: Docker, migration: Migration, context: Context): Promise<Outcome> {
  const env = withLockTimeout(migration.env, context.lockTimeoutMs);
  const outcome = await attempt(docker, { ...migration, env }, context);
  if (!outcome.code || env === migration.env) return outcome;
  if (/due to lock timeout/.test(outcome.output)) {
    context.say(
      `A statement waited for a lock for longer than app.migrateLockTimeout (${context.lockTimeoutMs / 1000} s). Look for an old transaction in pg_stat_activity, and deploy again when it has ended.`,
    );
  }
  if (!OPTION_REFUSED.test(outcome.output)) return outcome;
  context.say(
    'Warning: the connection refuses a lock_timeout as an option, as PgBouncer does, so the migration runs without. Begin it with "SET lock_timeout".',
  );
  return attempt(docker, migration, context);
}

export function migrationFault(
  { timeoutMs }: Migration,
  { code, output, hasAsked, wait }: Outcome,
  consequence: string,
): Failure | undefined {
  const failure = (fault: string, advice = "") =>
    new Failure(`The migration ${fault}${consequence}.${advice} Its last lines:\n${output}`);
  if (hasAsked) {
    return failure(
      "is waiting for input at a prompt, which nobody can answer",
      ' Give app.migrate a command that asks nothing, such as "drizzle-kit migrate" in place of "drizzle-kit push". If it reads its input for another reason, run it with "</dev/null".',
    );
  }
  if (code !== undefined) return code === 0 ? undefined : failure(`exited with ${code}`);
  return failure(
    `ran past app.migrateTimeout (${timeoutMs / 1000} s)`,
    wait &&
      ` It waited for ${describeWait(wait)}. Deploy again when that has ended, or end it with pg_terminate_backend.`,
  );
}
