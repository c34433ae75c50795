/** Ends releases, so that Terraform finds them stopped and its removals cannot get in each other's way. */

import type Docker from "dockerode";
import { isForeign, isRelease, type Trait } from "../../stacks/components/index.ts";
import { LABELS, type Owner } from "../../stacks/names.ts";
import type { Releasing, StepContext, StepInput } from "../../stacks/steps.ts";
import { sparingData } from "../host/engine/anonymous-volumes.ts";
import { unlessMissing, unlessStatus } from "../host/engine/connect.ts";
import { listContainers, nameOf, ownedBy, stopContainer } from "../host/engine/containers.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { listServices, SERVICE_LABEL, SERVICE_NAME_LABEL } from "../host/swarm/api.ts";
import { poll } from "../system/poll.ts";
import type { Deploy } from "./deploy.ts";
import { repeatNextTime } from "./marker.ts";
import { removeUnusedSecretFiles } from "./secret-files.ts";

const REMOVAL_MS = 15_000;

/** Someone else's program may ignore its stop signal, which the provider does not forgive a service. */
export async function dismiss({ docker }: Deploy, input: StepInput<"dismiss">): Promise<void> {
  const all = await servicesOf(docker, input.owner, isForeign);
  const leaving = all.filter(({ Spec }) => !input.staying.includes(Spec.Name)).map(({ ID }) => ID);
  if (leaving.length === 0) return;
  const containers = (await listContainers(docker, input.owner)).filter(({ Labels }) =>
    leaving.includes(Labels[SERVICE_LABEL] ?? ""),
  );
  await sparingData(input, [{ docker, containers }], () =>
    Promise.all(leaving.map((id) => stopService(docker, input.owner, id))),
  );
}

/** Stops the replicas and workers that Terraform is about to remove. */
export async function stopReleases(
  runtime: Runtime,
  context: StepContext,
  isMeant: (unit: string) => boolean,
): Promise<void> {
  await endReleases(runtime, context, isMeant, async (containers) => {
    const { docker } = runtime;
    const services = (await servicesOf(docker, context.owner, isRelease)).filter(({ Spec }) =>
      isMeant(Spec.Name),
    );
    const plain = containers.filter(({ Labels }) => !Labels[SERVICE_LABEL]);
    await Promise.all([
      ...services.map(({ ID }) => stopService(docker, context.owner, ID)),
      ...plain.map(({ Id }) => stopContainer(docker.getContainer(Id))),
    ]);
  });
}

/** Removes replicas and workers that failed, or that Terraform does not know. */
export async function removeReleases(
  runtime: Runtime,
  context: StepContext,
  units: readonly string[],
): Promise<void> {
  if (units.length === 0) return;
  await endReleases(
    runtime,
    context,
    (unit) => units.includes(unit),
    () => Promise.all(units.map((unit) => runtime.remove(unit))),
  );
}

/** Removes what a failed release brought, apart from its containers. */
export async function abandonRelease(deploy: Deploy, { isBuilt }: Releasing): Promise<void> {
  await deploy.undo();
  await removeUnusedSecretFiles(deploy.docker, deploy.environment);
  // No container holds its image, so a prune may take it.
  if (isBuilt) await repeatNextTime(deploy);
}

async function endReleases(
  runtime: Runtime,
  context: StepContext,
  isMeant: (unit: string) => boolean,
  end: (containers: readonly Docker.ContainerInfo[]) => Promise<unknown>,
): Promise<void> {
  const places = await Promise.all(
    (await runtime.engines()).map(async (docker) => {
      const all = await listContainers(docker, context.owner, isRelease);
      const containers = all.filter((each) => isMeant(each.Labels[SERVICE_NAME_LABEL] ?? nameOf(each)));
      return { docker, containers };
    }),
  );
  const all = places.flatMap(({ containers }) => containers);
  await sparingData(context, places, () => end(all));
}

/** Wherever their containers are just now. An engine that manages no swarm has none. */
async function servicesOf(docker: Docker, owner: Owner, is: Trait) {
  const all = await listServices(docker, ownedBy(owner)).catch(unlessStatus(503));
  return (all ?? []).filter(({ Spec }) => is(Spec.Labels[LABELS.role]));
}

/**
 * The provider fails the deploy if a service's container on the manager needs all of its stop time-out.
 * That includes the last ones of a swarm that has become one host again.
 */
export async function stopService(docker: Docker, owner: Owner, id: string): Promise<void> {
  const service = docker.getService(id);
  const { Spec, Version } = (await unlessMissing(service.inspect())) ?? {};
  if (!Spec) return;
  await service.update({ ...Spec, Mode: { Replicated: { Replicas: 0 } }, version: Version.Index });
  const graceMs = (Spec.TaskTemplate.ContainerSpec.StopGracePeriod ?? 0) / 1e6;
  await poll(graceMs + REMOVAL_MS, async () =>
    (await listContainers(docker, owner)).every(({ Labels }) => Labels[SERVICE_LABEL] !== id),
  );
}
