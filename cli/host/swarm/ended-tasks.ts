import type Docker from "dockerode";
import { isAnonymous } from "../engine/anonymous-volumes.ts";
import { removeContainer } from "../engine/containers.ts";
import { SERVICE_LABEL, type Service } from "./api.ts";

/** Swarm keeps ended tasks' containers, and one would block the removal of a volume that its service has dropped. */
export async function releaseDroppedVolumes(docker: Docker, name: string): Promise<void> {
  const { ID, Spec }: Service = await docker.getService(name).inspect();
  const kept = Spec.TaskTemplate.ContainerSpec.Mounts?.map(({ Source }) => Source) ?? [];
  const filters = { label: [`${SERVICE_LABEL}=${ID}`], status: ["created", "exited"] };
  const ended = await docker.listContainers({ all: true, filters });
  const isDropped = (volume: string) => !isAnonymous(volume) && !kept.includes(volume);
  const holding = ended.filter(({ Mounts }) => Mounts.some(({ Name }) => Name && isDropped(Name)));
  await Promise.all(holding.map(({ Id }) => removeContainer(docker.getContainer(Id))));
}
