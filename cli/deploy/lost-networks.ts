/** Terraform's provider takes any failed look-up of a network for its deletion, and drops it from the state. */
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import type Docker from "dockerode";
import type { Owner } from "../../stacks/names.ts";
import { INTENDED, INTENT_RESOURCE } from "../../stacks/steps.ts";
import { ownedBy } from "../host/engine/containers.ts";
import type { Runtime, Unit } from "../host/runtimes/runtime.ts";
import { instancesOf, terraformBinary } from "../project/terraform/state.ts";
import { Failure } from "../terminal/failure.ts";
import { currentState, strays } from "./strays.ts";

export function isOn(unit: Unit, { Id, Name }: Docker.NetworkInspectInfo): boolean {
  return unit.networks.includes(Id) || unit.networks.includes(Name);
}

/**
 * What the environment has on the engine, and which of it the state lacks. A killed deploy leaves no
 * container that the state knows on a network that it does not, so such a network is live, and stops the deploy.
 */
export async function takeStock(runtime: Runtime, owner: Owner) {
  const units = await runtime.units();
  const networks = await runtime.docker.listNetworks({ filters: ownedBy(owner) });
  const unknown = new Set((await strays<{ Id: string }>([...units, ...networks])).map(({ Id }) => Id));
  const lost = networks.filter(
    (network) =>
      unknown.has(network.Id) && units.some((unit) => !unknown.has(unit.Id) && isOn(unit, network)),
  );
  if (lost.length === 0) return { units, networks, unknown };
  const imports = lost.map(
    ({ Id, Name }) =>
      `  ${terraformBinary()} -chdir="${process.cwd()}" import docker_network.${Name.split("-").at(-1)} ${Id}`,
  );
  throw new Failure(
    [
      `The state has lost ${lost.map(({ Name }) => Name).join(" and ")}, which ${owner.name} is running on. A connection that fails during a plan does that. Put it back, and deploy again:`,
      ...imports,
    ].join("\n"),
  );
}

/** Stops a deploy that is about to make a network anew, although it is there and nothing about it changes. */
export async function guardNetworks(runtime: Runtime, owner: Owner, news: string): Promise<void> {
  const mark = `.terraform/firsthop-networks-${process.ppid}`;
  if (news === INTENDED) {
    mkdirSync(".terraform", { recursive: true });
    return writeFileSync(mark, "");
  }
  if (existsSync(mark)) return rmSync(mark);

  // The state shows a loss only once Terraform has saved it, which may be after this step.
  const { networks } = await takeStock(runtime, owner);
  const before = Object.values<string>(JSON.parse(news));
  if (!before.every((id) => networks.some(({ Id }) => Id === id)) || (await wasInterrupted())) return;
  throw new Failure(
    `Terraform takes a network of ${owner.name} for deleted, but all are there, so nothing was removed. A connection that fails during a plan does that. Deploy again, to be told how to put it back in the state.`,
  );
}

/** Whether an earlier deploy meant to change a network, and ended just after it said so. */
async function wasInterrupted(): Promise<boolean> {
  const names = instancesOf(await currentState(), "terraform_data").map(({ name }) => name);
  return names.length > 0 && !names.includes(INTENT_RESOURCE);
}
