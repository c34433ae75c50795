import { isRelease } from "../../stacks/components/index.ts";
import { NETWORKS_VARIABLE, type StepInput } from "../../stacks/steps.ts";
import { IPV6_HIDDEN, keepsIpv6Addresses } from "../host/engine/client-addresses.ts";
import { ensureImage } from "../host/engine/images.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { Failure } from "../terminal/failure.ts";
import { admit } from "./admission.ts";
import { checkDatabase } from "./database/steps.ts";
import { guardNetworks } from "./lost-networks.ts";
import { keepServersFiles } from "./volumes.ts";

export async function preflight(runtime: Runtime, input: StepInput<"preflight">): Promise<void> {
  const news = process.env[NETWORKS_VARIABLE];
  if (news) return guardNetworks(runtime, input.owner, news);
  // With nothing serving there is nothing to protect, and a destroy, which stops the release first, must go on.
  const isServing = (await runtime.units()).some(
    ({ role, addresses }) => isRelease(role) && addresses.length > 0,
  );
  if (isServing) await admit(runtime.docker, input);
  await checkNeeds(runtime, input);
  await checkDatabase(runtime.docker, input);
  await keepServersFiles(runtime, input);
}

export async function checkNeeds(runtime: Runtime, input: StepInput<"preflight">): Promise<void> {
  const { docker } = runtime;
  for (const image of input.images) await ensureImage(docker, image);
  if (!input.triesNetwork) return;
  await runtime.check();
  if (input.ipv6 && !(await keepsIpv6Addresses(docker, input))) throw new Failure(IPV6_HIDDEN);
}
