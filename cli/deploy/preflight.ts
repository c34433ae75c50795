import type Docker from "dockerode";
import { isRelease } from "../../stacks/components/index.ts";
import { LABELS } from "../../stacks/names.ts";
import type { StepInput } from "../../stacks/steps.ts";
import { IPV6_HIDDEN, keepsIpv6Addresses } from "../host/engine/client-addresses.ts";
import { runningEdges } from "../host/engine/containers.ts";
import { portHolder, portTaken } from "../host/engine/ports.ts";
import { checkCanJoinEdge } from "../host/sites/joining.ts";
import { Register } from "../host/sites/register.ts";
import { saveValkeyPasswords } from "../secrets/store-passwords.ts";
import { Failure } from "../terminal/failure.ts";
import { checkRoomAndImages } from "./admission.ts";
import { checkDatabase } from "./database/steps.ts";
import type { Deploy } from "./deploy.ts";
import { rememberServers } from "./fallback.ts";
import { checkSuccessor } from "./sites/keep-guests.ts";
import { keepServersFiles, refuseUnlistedVolumes } from "./volumes.ts";

/** Before a server is removed, while a refusal is still harmless. */
export async function preflight(deploy: Deploy, input: StepInput<"preflight">): Promise<void> {
  const { docker, runtime } = deploy;
  // With nothing serving there is nothing to protect, and a destroy, which stops the release first, must go on.
  const isServing =
    (await runtime.units()).some(({ role, addresses }) => isRelease(role) && addresses.length > 0) ||
    (input.successor !== undefined && (await hasSites(docker, input)));
  if (input.successor) await checkSuccessor(docker, input);
  if (isServing) {
    await deploy.once(checkRoomAndImages, input);
    await refuseUnlistedVolumes(docker, input);
    if (input.successor && input.owner.join) await checkCanJoinEdge(docker, input);
  }
  await checkNeeds(deploy, isServing ? input : { ...input, published: undefined });
  await checkDatabase(deploy, input);
  await keepServersFiles(deploy, input);
  if (!deploy.isDestroy) await deploy.once(beforeServersChange);
}

export async function beforeServersChange(deploy: Deploy): Promise<void> {
  await Promise.all([rememberServers(deploy), saveValkeyPasswords(deploy.docker, deploy.environment)]);
}

/** An edge may serve with no release of its own. A destroy takes its claim off first. */
async function hasSites(docker: Docker, { owner, site }: StepInput<"preflight">): Promise<boolean> {
  const [edge] = site && !owner.join ? await runningEdges([docker], owner) : [];
  return edge !== undefined && (await Register.inside(docker, owner.name, edge).sites()).length > 0;
}

async function refuseTakenPorts(
  docker: Docker,
  { owner, published, former }: StepInput<"preflight">,
): Promise<void> {
  if (!published?.ports.length) return;
  // A renamed environment's old Traefik goes before the new one starts.
  const others = (await docker.listContainers()).filter(
    ({ Id, Labels }) => Labels[LABELS.name] !== owner.name && Id !== former.container,
  );
  for (const port of published.ports) {
    const holder = portHolder(others, published.address, port);
    if (holder) throw new Failure(`Port ${portTaken(port, holder)}`);
  }
}

export async function checkNeeds(deploy: Deploy, input: StepInput<"preflight">): Promise<void> {
  const { docker, runtime } = deploy;
  for (const image of input.images) await deploy.pull(image);
  if (!input.triesNetwork) return;
  await Promise.all([runtime.check(), refuseTakenPorts(docker, input)]);
  if (input.ipv6 && !(await keepsIpv6Addresses(docker, input))) throw new Failure(IPV6_HIDDEN);
}
