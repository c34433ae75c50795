import type Docker from "dockerode";
import type { Owner } from "../../stacks/names.ts";
import type { StepInput } from "../../stacks/steps.ts";
import { unlessMissing } from "../engine/connect.ts";
import { listContainers } from "../engine/containers.ts";
import { poll } from "../poll.ts";
import type { Runtime } from "../runtimes/runtime.ts";
import { SERVICE_LABEL } from "../swarm/api.ts";

const REMOVAL_MS = 15_000;

export function retire({ docker }: Runtime, { owner }: StepInput<"retire">): Promise<void> {
  return stopOldServices(docker, owner, []);
}

/**
 * The provider fails the deploy if a service's container on the manager needs all of its stop time-out.
 * So such services are stopped first. That includes the last ones of a swarm that has become one host again.
 */
export async function stopOldServices(docker: Docker, owner: Owner, kept: readonly string[]): Promise<void> {
  const local = () => listContainers(docker, owner, "app", "worker");
  const ids = new Set((await local()).flatMap(({ Labels }) => Labels[SERVICE_LABEL] ?? []));
  await Promise.all(
    [...ids].map(async (id) => {
      const service = docker.getService(id);
      const { Spec, Version } = (await unlessMissing(service.inspect())) ?? {};
      if (!Spec || kept.includes(Spec.Name)) return;
      await service.update({ ...Spec, Mode: { Replicated: { Replicas: 0 } }, version: Version.Index });
      const graceMs = (Spec.TaskTemplate.ContainerSpec.StopGracePeriod ?? 0) / 1e6;
      await poll(graceMs + REMOVAL_MS, async () =>
        (await local()).every(({ Labels }) => Labels[SERVICE_LABEL] !== id),
      );
    }),
  );
}
