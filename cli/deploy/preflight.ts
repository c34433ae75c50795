import type Docker from "dockerode";
import { isRelease } from "../../stacks/components/index.ts";
import { LABELS } from "../../stacks/names.ts";
import { FORMER_VARIABLE, NETWORKS_VARIABLE, type StepInput } from "../../stacks/steps.ts";
import { IPV6_HIDDEN, keepsIpv6Addresses } from "../host/engine/client-addresses.ts";
import { runningEdges } from "../host/engine/containers.ts";
import { ensureImage } from "../host/engine/images.ts";
import { portHolder, portTaken } from "../host/engine/ports.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { Register } from "../host/sites/register.ts";
import { checkWelcome } from "../host/sites/welcome.ts";
import { Failure } from "../terminal/failure.ts";
import { admit } from "./admission.ts";
import { checkDatabase } from "./database/steps.ts";
import { guardNetworks } from "./lost-networks.ts";
import { checkSuccessor } from "./sites/keep-guests.ts";
import { keepServersFiles, refuseUnlistedVolumes } from "./volumes.ts";

export async function preflight(runtime: Runtime, input: StepInput<"preflight">): Promise<void> {
  const news = process.env[NETWORKS_VARIABLE];
  if (news) return guardNetworks(runtime, input.owner, news);
  // With nothing serving there is nothing to protect, and a destroy, which stops the release first, must go on.
  const isServing =
    (await runtime.units()).some(({ role, addresses }) => isRelease(role) && addresses.length > 0) ||
    (input.successor !== undefined && (await hasSites(runtime.docker, input)));
  if (input.successor) await checkSuccessor(runtime.docker, input, input.successor.offer);
  if (isServing) await admit(runtime.docker, input);
  if (isServing) await refuseUnlistedVolumes(runtime.docker, input);
  if (isServing && input.successor && input.owner.join) await checkWelcome(runtime.docker, input);
  await checkNeeds(runtime, isServing ? input : { ...input, published: undefined });
  await checkDatabase(runtime.docker, input);
  await keepServersFiles(runtime, input);
}

/** An edge may serve with no release of its own. A destroy takes its claim off first. */
async function hasSites(docker: Docker, { owner, site }: StepInput<"preflight">): Promise<boolean> {
  const [edge] = site && !owner.join ? await runningEdges([docker], owner) : [];
  return edge !== undefined && (await Register.inside(docker, owner.name, edge).sites()).length > 0;
}

async function refuseTakenPorts(docker: Docker, { owner, published }: StepInput<"preflight">): Promise<void> {
  if (!published?.ports.length) return;
  // A renamed environment's old Traefik goes before the new one starts.
  const { container } = JSON.parse(process.env[FORMER_VARIABLE] ?? "{}");
  const others = (await docker.listContainers()).filter(
    ({ Id, Labels }) => Labels[LABELS.name] !== owner.name && Id !== container,
  );
  for (const port of published.ports) {
    const holder = portHolder(others, published.address, port);
    if (holder) throw new Failure(`Port ${portTaken(port, holder)}`);
  }
}

export async function checkNeeds(runtime: Runtime, input: StepInput<"preflight">): Promise<void> {
  const { docker } = runtime;
  for (const image of input.images) await ensureImage(docker, image);
  if (!input.triesNetwork) return;
  await Promise.all([runtime.check(), refuseTakenPorts(docker, input)]);
  if (input.ipv6 && !(await keepsIpv6Addresses(docker, input))) throw new Failure(IPV6_HIDDEN);
}
