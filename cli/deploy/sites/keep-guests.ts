/** What an owner may not do to its edge while guests remain. */

import type Docker from "dockerode";
import { LABELS } from "../../../stacks/names.ts";
import type { StepContext, StepInput } from "../../../stacks/steps.ts";
import {
  describeSite,
  type EdgeCapabilities,
  hasPortsOf,
  isGuest,
  type Site,
  unmetNeeds,
} from "../../../traefik/sites.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import { capabilitiesAt } from "../../host/sites/joining.ts";
import { Register } from "../../host/sites/register.ts";
import { Failure } from "../../terminal/failure.ts";

/** For a destroy, before its previews go. `previews` are their names. */
export async function refuseOtherGuests(
  docker: Docker,
  context: StepContext,
  previews: readonly string[],
): Promise<void> {
  const guests = (await (await Register.of(docker, context, context.owner.name))?.guests()) ?? [];
  const others = guests.filter(({ name }) => !previews.includes(name));
  if (others.length > 0) throw stillServes(context.owner.name, others, "it cannot be destroyed");
}

/** For a destroy. Once the owner's claim is gone, no guest can arrive. */
export async function closeEdge(docker: Docker, context: StepContext): Promise<void> {
  const register = await Register.of(docker, context, context.owner.name);
  await register?.change((sites) => {
    if (sites.some(isGuest)) throw stillServes(context.owner.name, sites, "it cannot be destroyed");
    return [];
  });
}

/** Before the edge is replaced by another, or by none that takes guests. */
export async function checkSuccessor(docker: Docker, context: StepInput<"preflight">): Promise<void> {
  const capabilities = context.successor?.capabilities;
  const edge = docker.getContainer(String(context.former.container));
  const details = await unlessMissing(edge.inspect());
  const name = details?.Config.Labels[LABELS.name] ?? context.owner.name;
  const guests = (await (await Register.of(docker, context, name))?.guests()) ?? [];
  if (guests.length === 0) return;
  if (name !== context.owner.name) throw stillServes(name, guests, "it cannot take another name");
  if (!capabilities) throw stillServes(name, guests, "it can neither join another edge nor move to a swarm");

  const present = details && (await capabilitiesAt(edge));
  const faults = guests.flatMap((guest) => {
    const needs = guest.needs as EdgeCapabilities;
    const losesPort = present && hasPortsOf(needs, present) && !hasPortsOf(needs, capabilities);
    const port = `port ${needs.https ? needs.ports.https : needs.ports.http} (ports)`;
    return [...unmetNeeds(needs, capabilities), ...(losesPort ? [port] : [])].map(
      (lack) => `${describeSite(guest)} is a guest on this edge, and needs ${lack}.`,
    );
  });
  if (faults.length > 0)
    throw new Failure(
      [...faults, "Traefik was left as it is. Keep the setting, or change the guests first."].join("\n"),
    );
}

function stillServes(name: string, sites: readonly Site[], consequence: string): Failure {
  const guests = sites.filter(isGuest).map(describeSite).join(", ");
  return new Failure(
    `The edge of ${name} also serves ${guests}, so ${consequence}. Destroy those first, or give them another edge.`,
  );
}
