import { taskLabels } from "../../stacks/components/task.ts";
import { dockerName } from "../../stacks/names.ts";
import { SETTLED_VOLUME, type StepInput } from "../../stacks/steps.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";

export async function services(runtime: Runtime, input: StepInput<"services">): Promise<void> {
  await Promise.all(
    input.services.map(async ({ name, revision, timeoutMs }) => {
      await runtime.waitForService(name, revision, timeoutMs);
      console.log(`${name} is healthy`);
    }),
  );
  await runtime.docker.createVolume({
    Name: dockerName(input.owner, SETTLED_VOLUME),
    Labels: taskLabels(input.owner),
  });
}
