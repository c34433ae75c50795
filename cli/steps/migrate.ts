import type Docker from "dockerode";
import { dockerName } from "../../stacks/names.ts";
import type { Migration } from "../../stacks/steps.ts";
import { unlessMissing } from "../engine/connect.ts";
import { removeContainer } from "../engine/containers.ts";
import { exitCode, runTask, type TaskContext } from "../engine/task.ts";
import { Failure } from "../failure.ts";

export async function migrate(docker: Docker, context: TaskContext, migration: Migration): Promise<void> {
  const earlier = docker.getContainer(dockerName(context.owner, "migrate"));
  if (await unlessMissing(earlier.inspect())) {
    console.log("Waiting for the migration of an interrupted deploy to end");
    await exitCode(earlier, migration.timeoutMs);
    await removeContainer(earlier);
  }

  console.log(`Migrating: ${migration.command.join(" ")}`);
  const { code, output } = await runTask(docker, context, { ...migration, name: "migrate" });
  if (code === 0) return console.log(output);
  const fault =
    code === undefined
      ? `ran past app.migrateTimeout (${migration.timeoutMs / 1000} s)`
      : `exited with ${code}`;
  throw new Failure(
    `The migration ${fault}, so the release stopped before any replica started. Its last lines:\n${output}`,
  );
}
