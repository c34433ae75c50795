import type { StepInput } from "../../stacks/steps.ts";
import { migrate } from "../host/engine/migrate.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { abandonRelease } from "./retire.ts";
import { writeSecretFiles } from "./secret-files.ts";
import { checkImageVolumes } from "./volumes.ts";

const STOPPED = ", so the release stopped before any replica started";

export async function release(runtime: Runtime, input: StepInput<"release">): Promise<void> {
  const { docker } = runtime;
  await checkImageVolumes(runtime, input);
  try {
    if (input.secretFiles) await writeSecretFiles(docker, input, input.secretFiles);
    const occasion = { ...input, consequence: STOPPED, say: console.log };
    if (input.migration) console.log(await migrate(docker, input.migration, occasion));
  } catch (error) {
    await abandonRelease(docker, input);
    throw error;
  }
}
