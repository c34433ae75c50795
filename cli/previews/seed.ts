/** Runs previews.seed in a preview's release, until it has once succeeded on that preview's database. */
import { dockerName } from "../../stacks/names.ts";
import type { Migration, StepInput } from "../../stacks/steps.ts";
import type { Deploy } from "../deploy/deploy.ts";
import { attempt, type Outcome } from "../migrations/attempt.ts";
import { Failure } from "../terminal/failure.ts";
import { log, logLastLines } from "../terminal/log.ts";

/** Stands for the database of a preview with no Postgres, whose data is in Valkey or on its volumes. */
const NO_POSTGRES = "none";

export async function seedOnce(deploy: Deploy, seed: Migration, input: StepInput<"release">): Promise<void> {
  const { docker, store, before } = deploy;
  const { seeded } = store.record;
  const database = await databaseOf(deploy);
  if (seeded && (seeded === database || database === NO_POSTGRES)) return;

  if (!seeded && before) {
    log(
      "previews.seed is not run, as this preview came up without it. To seed it, take it down and up again.",
    );
  } else {
    log(`Seeding: ${seed.command.join(" ")}`);
    const outcome = await attempt(docker, seed, {
      ...input,
      postgres: undefined,
      lockTimeoutMs: 0,
      say: log,
    });
    const fault = faultOf(seed, outcome);
    if (fault) {
      throw new Failure(
        `previews.seed ${fault}, so the release stopped before any replica started. The next "preview up" runs it again, on top of what it wrote. Its last lines:\n${outcome.output}`,
      );
    }
    logLastLines(outcome.output);
  }
  await store.update({ seeded: database });
}

/** When Postgres's volume was made, which tells a new database from the last one. */
async function databaseOf({ docker, environment }: Deploy): Promise<string> {
  if (!environment.postgres) return NO_POSTGRES;
  return Object(await docker.getVolume(dockerName(environment, "postgres")).inspect()).CreatedAt;
}

function faultOf({ timeoutMs }: Migration, { code, hasAsked }: Outcome): string | undefined {
  if (code === 0) return undefined;
  if (hasAsked) return "asked for input at a prompt, which nobody can answer";
  return code === undefined ? `ran past app.migrateTimeout (${timeoutMs / 1000} s)` : `exited with ${code}`;
}
