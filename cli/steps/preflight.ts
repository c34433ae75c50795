import type Docker from "dockerode";
import type { StepInput } from "../../stacks/steps.ts";
import { IPV6_FIX, keepsIpv6Addresses } from "../engine/client-addresses.ts";
import { unlessMissing } from "../engine/connect.ts";
import { Failure } from "../failure.ts";

export async function preflight(docker: Docker, input: StepInput<"preflight">): Promise<void> {
  for (const image of input.images) await ensureImage(docker, image);
  if (input.ipv6 && !(await keepsIpv6Addresses(docker, input))) {
    throw new Failure(
      `This engine hides IPv6 clients' addresses, so they would all share one budget. ${IPV6_FIX}`,
    );
  }
}

async function ensureImage(docker: Docker, image: string): Promise<void> {
  if (await unlessMissing(docker.getImage(image).inspect())) return;
  console.log(`Pulling ${image}`);
  try {
    const progress = await docker.pull(image);
    await new Promise((resolve, reject) =>
      docker.modem.followProgress(progress, (error) => (error ? reject(error) : resolve(null))),
    );
    await docker.getImage(image).inspect();
  } catch (error) {
    throw new Failure(
      `${image} could not be pulled (${(error as Error).message.trim()}), so the running container was left alone. Correct the name.`,
    );
  }
}
