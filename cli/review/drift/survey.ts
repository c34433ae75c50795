import { refuseHalfRestored } from "../../backups/restore/records.ts";
import { connectHost, type Host } from "../../host/host.ts";
import type { Stack } from "../../project/project.ts";
import { type Deployed, readDeployed } from "../../project/terraform/deployed.ts";
import { pullState } from "../../state/find.ts";
import { refuseForeignState } from "../../state/fit.ts";
import { Failure } from "../../terminal/failure.ts";
import { gather } from "./gather.ts";
import { judgeDrift } from "./judge.ts";
import type { Drift } from "./kinds.ts";
import type { Live } from "./live.ts";

export interface Survey extends Host {
  readonly deployed: Deployed;
  readonly live: Live;
  readonly drift: readonly Drift[];
}

/** The engine is the one that was deployed to; the way in is this machine's. */
export async function openDeployed(
  root: string,
  stack: Required<Stack>,
): Promise<Host & { deployed: Deployed }> {
  const state = await pullState(stack);
  refuseForeignState(stack, state);
  const deployed = readDeployed(state);
  if (!deployed) {
    throw new Failure(
      `The state of ${stack.id} is missing, or records no finished deploy. Correct the engine or the backend, or run "firsthop deploy ${stack.id}".`,
    );
  }
  const { ssh, swarm } = stack.environment;
  const was = deployed.environment;
  const nodes = [...(was.swarm?.nodes ?? []), ...(swarm?.nodes ?? [])];
  return {
    deployed,
    ...(await connectHost({ ...was, ssh, swarm: was.swarm && { ...was.swarm, nodes } }, root)),
  };
}

export async function survey(root: string, stack: Required<Stack>): Promise<Survey> {
  const host = await openDeployed(root, stack);
  await refuseHalfRestored(host.runtime.docker, host);
  const live = await gather(host.docker, host.deployed);
  return { ...host, live, drift: judgeDrift(host.deployed, live) };
}
