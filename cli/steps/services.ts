import type Docker from "dockerode";
import { dockerName, labelsOf, REVISION_VARIABLE } from "../../stacks/names.ts";
import { SETTLED_VOLUME, type StepInput } from "../../stacks/steps.ts";
import { unlessMissing } from "../engine/connect.ts";
import { waitUntilHealthy } from "../engine/health.ts";
import { Failure } from "../failure.ts";
import { poll } from "../poll.ts";

/** Terraform creates the containers while this runs, which takes a second or two. */
const CREATION_TIMEOUT_MS = 120_000;

export async function services(docker: Docker, input: StepInput<"services">): Promise<void> {
  await Promise.all(
    input.services.map(async ({ name, revision, timeoutMs }) => {
      const container = docker.getContainer(name);
      await waitUntilStarted(container, revision);
      await waitUntilHealthy(container, timeoutMs);
      console.log(`${name} is healthy`);
    }),
  );
  await docker.createVolume({
    Name: dockerName(input.owner, SETTLED_VOLUME),
    Labels: labelsOf(input.owner, "task"),
  });
}

async function waitUntilStarted(container: Docker.Container, revision: string): Promise<void> {
  const started = await poll(CREATION_TIMEOUT_MS, async () => {
    const found = await unlessMissing(container.inspect());
    if (!found?.Config.Env.includes(`${REVISION_VARIABLE}=${revision}`)) return false;
    if (found.State.Error) throw new Failure(`${container.id} could not start: ${found.State.Error}`);
    // Stopped by hand. Terraform leaves a stopped container as it is.
    if (found.State.Status === "exited") await container.start();
    return found.State.Status !== "created";
  });
  if (!started) throw new Failure(`${container.id} was not created. Terraform's own error says why.`);
}
