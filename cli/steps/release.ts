import type Docker from "dockerode";
import { dockerName } from "../../stacks/names.ts";
import type { StepInput } from "../../stacks/steps.ts";
import { runTaskOrFail } from "../engine/task.ts";
import type { Runtime } from "../runtimes/runtime.ts";
import { migrate } from "./migrate.ts";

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
