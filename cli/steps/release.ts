import type Docker from "dockerode";
import { dockerName } from "../../stacks/names.ts";
import type { Migration, StepInput } from "../../stacks/steps.ts";
import { unlessMissing } from "../engine/connect.ts";
import { removeContainer } from "../engine/containers.ts";
import { exitCode, runTask, runTaskOrFail } from "../engine/task.ts";
import { Failure } from "../failure.ts";
import type { Runtime } from "../runtimes/runtime.ts";

type Input = StepInput<"release">;

export async function release({ docker }: Runtime, input: Input): Promise<void> {
  if (input.secretFiles) await writeSecretFiles(docker, input, input.secretFiles);
  if (input.migration) await migrate(docker, input, input.migration);
}

async function writeSecretFiles(
  docker: Docker,
  input: Input,
  files: Readonly<Record<string, string>>,
): Promise<void> {
  const script = `set -e; cd /secrets
for name; do eval "value=\\$SECRET_$name"; printf %s "$value" >.draft; mv -f .draft "$name"; done`;
  await runTaskOrFail(docker, input, {
    command: ["sh", "-c", script, "secrets", ...Object.keys(files)],
    env: Object.fromEntries(Object.entries(files).map(([name, value]) => [`SECRET_${name}`, value])),
    mounts: [{ volume: dockerName(input.owner, "secrets"), target: "/secrets" }],
  });
}

async function migrate(docker: Docker, input: Input, migration: Migration): Promise<void> {
  const earlier = docker.getContainer(dockerName(input.owner, "migrate"));
  if (await unlessMissing(earlier.inspect())) {
    console.log("Waiting for the migration of an interrupted deploy to end");
    await exitCode(earlier, migration.timeoutMs);
    await removeContainer(earlier);
  }

  console.log(`Migrating: ${migration.command.join(" ")}`);
  const { code, output } = await runTask(docker, input, { ...migration, name: "migrate" });
  if (code === 0) return console.log(output);
  const fault =
    code === undefined
      ? `ran past app.migrateTimeout (${migration.timeoutMs / 1000} s)`
      : `exited with ${code}`;
  throw new Failure(
    `The migration ${fault}, so the release stopped before any replica started. Its last lines:\n${output}`,
  );
}
