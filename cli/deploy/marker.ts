/** The empty volume whose absence makes Terraform run `prepare` again, and build the image again. */
import { taskLabels } from "../../stacks/components/task.ts";
import { dockerName } from "../../stacks/names.ts";
import { SETTLED_VOLUME } from "../../stacks/steps.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import type { Deploy } from "./deploy.ts";

export async function repeatNextTime({ docker, environment }: Deploy): Promise<void> {
  await unlessMissing(docker.getVolume(dockerName(environment, SETTLED_VOLUME)).remove());
}

export async function markSettled({ docker, environment }: Deploy): Promise<void> {
  await docker.createVolume({
    Name: dockerName(environment, SETTLED_VOLUME),
    Labels: taskLabels(environment),
  });
}
