import type Docker from "dockerode";
import type { StepInput } from "../../stacks/steps.ts";
import { IPV6_HIDDEN, keepsIpv6Addresses } from "../engine/client-addresses.ts";
import { ensureImage } from "../engine/images.ts";
import { Failure } from "../failure.ts";

export async function preflight(docker: Docker, input: StepInput<"preflight">): Promise<void> {
  for (const image of input.images) await ensureImage(docker, image);
  if (input.ipv6 && !(await keepsIpv6Addresses(docker, input))) throw new Failure(IPV6_HIDDEN);
}
