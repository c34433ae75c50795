/** Terraform sees neither a stopped container nor what a killed deploy made. Running some steps again mends both. */
import { isRelease } from "../../stacks/components/index.ts";
import type { Owner } from "../../stacks/names.ts";
import { awaitedRestore } from "../backups/awaiting.ts";
import { idInState, listContainers } from "../host/engine/containers.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { dataResource, knownIds, type State } from "../project/terraform/state.ts";
import type { FoundState } from "./find.ts";

/** `prepare` is followed by the wait for the servers, and by the switch. */
const PREPARE = "prepare";
/** A deploy that was killed at its end may have removed the image that the state names. */
const IMAGE_STEPS = ["build", "send"];

export interface Repeat {
  /** The names of `terraform_data` resources. */
  readonly steps: readonly string[];
  /** Why, in Markdown. */
  readonly reasons: readonly string[];
}

export async function stepsToRepeat(
  runtime: Runtime,
  owner: Owner,
  { state, record }: FoundState,
): Promise<Repeat> {
  const reasons = [
    ...(record?.isUnfinished ? ["the last deploy did not finish"] : []),
    ...(await notRunning(runtime, owner, state)),
  ];
  const wanted = reasons.length > 0 ? [PREPARE, ...(record?.isUnfinished ? IMAGE_STEPS : [])] : [];
  return { steps: wanted.filter((name) => dataResource(state, name)), reasons };
}

async function notRunning(runtime: Runtime, owner: Owner, state: State): Promise<string[]> {
  const { docker } = runtime;
  const [units, containers, awaited] = await Promise.all([
    runtime.units(),
    listContainers(docker, owner),
    awaitedRestore(docker, owner),
  ]);
  const known = knownIds(state);
  return units.flatMap(({ Id, name, role, addresses }) => {
    if (!known.includes(Id) || (awaited && isRelease(role))) return [];
    const container = containers.find((each) => idInState(each) === Id);
    const condition = container?.State ?? (addresses.length > 0 ? "running" : "not running");
    if (condition !== "running")
      return [`\`${name}\` is ${condition === "exited" ? "stopped" : condition}, and is started again`];
    return container?.Status.includes("(unhealthy)") ? [`\`${name}\` is unhealthy, and is waited for`] : [];
  });
}

/** cdktf takes no -replace from firsthop, so the state that it is given has these steps tainted. */
export function withTainted(state: State, steps: readonly string[]): State {
  const resources = state.resources?.map((resource) =>
    resource.type === "terraform_data" && !resource.module && steps.includes(resource.name)
      ? { ...resource, instances: resource.instances.map((each) => ({ ...each, status: "tainted" })) }
      : resource,
  );
  return { ...state, resources };
}

export const replaceFlags = ({ steps }: Repeat) => steps.map((name) => `-replace=terraform_data.${name}`);
