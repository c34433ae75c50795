import type { StepInput } from "../../stacks/steps.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { migrate } from "./migrate.ts";
import { abandonRelease } from "./retire.ts";
import { writeSecretFiles } from "./secret-files.ts";
import { checkImageVolumes } from "./volumes.ts";

export async function release(runtime: Runtime, input: StepInput<"release">): Promise<void> {
  const { docker } = runtime;
  await checkImageVolumes(runtime, input);
  try {
    if (input.secretFiles) await writeSecretFiles(docker, input, input.secretFiles);
    if (input.migration) await migrate(docker, input, input.migration);
  } catch (error) {
    await abandonRelease(docker, input);
    throw error;
  }
}
