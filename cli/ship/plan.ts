/** Makes the plan that a deploy shows, and then applies. */

import { join } from "node:path";
import type Docker from "dockerode";
import { RECORD_ADDRESS } from "../../stacks/record.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import type { Stack } from "../project/project.ts";
import type { Deployed } from "../project/terraform/deployed.ts";
import { startTerraform } from "../project/terraform/events.ts";
import { initialize, initializeFor, type Place } from "../project/terraform/run.ts";
import { gather } from "../review/drift/gather.ts";
import { judgeDrift } from "../review/drift/judge.ts";
import type { ResourceChange } from "../review/plan/resources.ts";
import { Failure } from "../terminal/failure.ts";
import { causesOf, wantsInit } from "./causes.ts";

export interface Plan {
  /** True even where only the state's record changes. */
  readonly hasWork: boolean;
  readonly resources: readonly ResourceChange[];
}

const ACTIONS: readonly string[] = ["create", "delete", "replace", "update"];
const HAS_WORK = 2;

/** It holds every secret, so it stays in the project's private folder, briefly. */
export const planFile = ({ directory }: Place) => join(directory, "deploy.tfplan");

/** Takes no lock on the state: Terraform refuses the plan if the state moves on before it is applied. */
export async function makePlan(
  { json }: Stack,
  place: Place,
  flags: readonly string[],
  signal: AbortSignal,
): Promise<Plan> {
  const isInitialized = await initializeFor(place, [json.terraform, json.module]);
  let { code, errors, resources } = await runPlan(place, flags, signal);
  if (code === 1 && !isInitialized && errors.some(wantsInit)) {
    await initialize(place);
    ({ code, errors, resources } = await runPlan(place, flags, signal));
  }
  if (code !== 0 && code !== HAS_WORK) throw new Failure(`${causesOf(errors)}\n\nNothing was changed.`);
  return { hasWork: code === HAS_WORK, resources };
}

async function runPlan(place: Place, flags: readonly string[], signal: AbortSignal) {
  signal.throwIfAborted();
  const resources: ResourceChange[] = [];
  const args = ["plan", "-lock=false", "-detailed-exitcode", `-out=${planFile(place)}`, ...flags];
  const { ended, interrupt } = startTerraform(place, args, ({ type, change }) => {
    if (type !== "planned_change" || !change || !ACTIONS.includes(change.action)) return;
    const [address, action] = [change.resource.addr, change.action as ResourceChange["action"]];
    if (address !== RECORD_ADDRESS) resources.push({ address, action, settings: [] });
  });
  signal.addEventListener("abort", interrupt);
  return { ...(await ended), resources };
}

/**
 * Whether a refresh would find nothing. Terraform's takes two seconds, which the provider spends asleep
 * before it reads a network. This asks the engine for the same things at once.
 */
export async function matchesHost(docker: Docker, deployed: Deployed): Promise<boolean> {
  if (deployed.others.length > 0) return false;
  const live = await gather(docker, deployed, { looksInside: false });
  const known = deployed.images.every(({ attributes }) => live.images.get(attributes.name));
  // Drift judges a template's copy, and a prune may have removed the template itself.
  const templates = [...live.containers].filter(([id, { info }]) => info.Id !== id);
  const found = await Promise.all(templates.map(([id]) => unlessMissing(docker.getContainer(id).inspect())));
  return (
    known &&
    found.every(Boolean) &&
    judgeDrift(deployed, live).every(({ resource, kind }) => !resource && kind !== "unfinished-deploy")
  );
}
