/** Terraform's provider takes any failed look-up of a network for its deletion, and drops it from the state. */

import type Docker from "dockerode";
import { INTENT_RESOURCE, type StepInput } from "../../stacks/steps.ts";
import { ownedBy } from "../host/engine/containers.ts";
import type { Unit } from "../host/runtimes/runtime.ts";
import { dataResource, terraformBinary } from "../project/terraform/state.ts";
import { Failure } from "../terminal/failure.ts";
import type { Deploy } from "./deploy.ts";

export function isOn(unit: Unit, { Id, Name }: Docker.NetworkInspectInfo): boolean {
  return unit.networks.includes(Id) || unit.networks.includes(Name);
}

/**
 * What the environment has on the engine, and which of it the state lacks. A killed deploy leaves no
 * container that the state knows on a network that it does not, so such a network is live, and stops the deploy.
 */
export async function takeStock(deploy: Deploy) {
  const { runtime, environment: owner } = deploy;
  const units = await runtime.units();
  const networks = await runtime.docker.listNetworks({ filters: ownedBy(owner) });
  const unknown = new Set(deploy.orphansAmong<{ Id: string }>([...units, ...networks]).map(({ Id }) => Id));
  const lost = networks.filter(
    (network) =>
      unknown.has(network.Id) && units.some((unit) => !unknown.has(unit.Id) && isOn(unit, network)),
  );
  if (lost.length === 0) return { units, networks, unknown };
  const folder = `cdktf.out/stacks/${owner.id}`;
  const imports = lost.map(
    ({ Id, Name }) =>
      `  ${terraformBinary()} -chdir=${folder} import docker_network.${Name.split("-").at(-1)} ${Id}`,
  );
  throw new Failure(
    [
      `The state has lost ${lost.map(({ Name }) => Name).join(" and ")}, which ${owner.name} is running on. A connection that fails during a plan does that. Put it back, and deploy again:`,
      `  cdktf synth && ${terraformBinary()} -chdir=${folder} init`,
      ...imports,
    ].join("\n"),
  );
}

export async function expectNewNetwork(deploy: Deploy): Promise<void> {
  deploy.expectsNewNetwork = true;
}

/** Stops a deploy that is about to make a network anew, although it is there and nothing about it changes. */
export async function guardNetworks(
  deploy: Deploy,
  { owner, former }: StepInput<"guard-networks">,
): Promise<void> {
  if (deploy.expectsNewNetwork) return;
  const { networks } = await takeStock(deploy);
  const areAllThere = Object.values(former).every((id) => networks.some(({ Id }) => Id === id));
  // An earlier deploy may have meant to change a network, and ended just after it said so.
  if (!areAllThere || !dataResource(deploy.state, INTENT_RESOURCE)) return;
  throw new Failure(
    `Terraform takes a network of ${owner.name} for deleted, but all are there, so nothing was removed. A connection that fails during a plan does that. Deploy again, to be told how to put it back in the state.`,
  );
}
