import type Docker from "dockerode";
import { dockerName } from "../../../stacks/names.ts";
import type { Migration } from "../../../stacks/steps.ts";
import { Failure } from "../../terminal/failure.ts";
import { sparingData } from "./anonymous-volumes.ts";
import { removeContainer } from "./containers.ts";
import { runTask, type TaskContext } from "./task.ts";

const NAME = "migrate";

export interface Occasion extends TaskContext {
  readonly lockId: string;
  /** Ends the sentence "The migration exited with 1". */
  readonly consequence: string;
  readonly say: (line: string) => void;
}

/** Runs app.migrate, for a deploy or a restore, and returns its last lines. */
export async function migrate(docker: Docker, migration: Migration, occasion: Occasion): Promise<string> {
  const { lockId, consequence, say } = occasion;
  const remove = () => removeMigration(docker, occasion, say);
  await remove();
  say(`Migrating: ${migration.command.join(" ")}`);
  const task = { ...migration, name: NAME, lockId };
  const outcome = await runTask(docker, occasion, task, remove);
  const fault = migrationFault(migration, outcome, consequence);
  if (fault) throw fault;
  return outcome.output;
}

export function migrationFault(
  { timeoutMs }: Migration,
  { code, output }: { code?: number; output: string },
  consequence: string,
): Failure | undefined {
  if (code === 0) return undefined;
  const fault =
    code === undefined ? `ran past app.migrateTimeout (${timeoutMs / 1000} s)` : `exited with ${code}`;
  return new Failure(`The migration ${fault}${consequence}. Its last lines:\n${output}`);
}

/** Also the one that an interrupted deploy left. */
export async function removeMigration(
  docker: Docker,
  context: TaskContext,
  say?: Occasion["say"],
): Promise<void> {
  const name = dockerName(context.owner, NAME);
  const containers = await docker.listContainers({ all: true, filters: { name: [`^/${name}$`] } });
  await sparingData(context, [{ docker, containers }], () => removeContainer(docker.getContainer(name)), say);
}
