/** Whether a deploy may change the servers: is there room, and can its images run here? */

import type { Incoming, StepContext, StepInput } from "../../stacks/steps.ts";
import { platformFault, pulledPlatformFault } from "../host/engine/platform.ts";
import { Failure } from "../terminal/failure.ts";
import type { Deploy } from "./deploy.ts";
import { checkRoom } from "./room.ts";
import { findOwnImage } from "./send.ts";

/** Asked once for all steps, or one could remove a server that another then refuses to bring back. */
export async function checkRoomAndImages(deploy: Deploy, input: StepInput<"preflight">): Promise<void> {
  await checkRoom(deploy);
  const faults = await Promise.all((input.incoming ?? []).map((each) => imageFault(deploy, input, each)));
  if (faults.some(Boolean)) throw new Failure(faults.filter(Boolean).join("\n"));
  // Again, as what was pulled has taken some.
  await checkRoom(deploy);
}

async function imageFault(deploy: Deploy, input: StepContext, { image, isSent }: Incoming) {
  const { docker } = deploy;
  if (isSent) return platformFault(docker, input, image, (await findOwnImage(docker, image)).image);
  // Whoever needs the image says why it cannot be had.
  await deploy.pull(image).catch(() => {});
  return pulledPlatformFault(docker, input, image);
}
