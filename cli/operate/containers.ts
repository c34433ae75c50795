/** Finds an environment's containers by the names that an operator types. */
import type Docker from "dockerode";
import type { Environment } from "../../stacks/description/environment.ts";
import { listContainers, nameOf, roleOf } from "../engine/containers.ts";
import { Failure } from "../failure.ts";
import type { Host } from "../host.ts";

/** In the order of their names. */
export async function deployedContainers({ docker, environment }: Host): Promise<Docker.ContainerInfo[]> {
  const all = await listContainers(docker, environment);
  if (all.length > 0) return all.sort((a, b) => nameOf(a).localeCompare(nameOf(b)));
  throw new Failure(
    `The engine has no containers of ${environment.name}. Run "cdktf deploy ${environment.id}", or correct the environment's engine or DOCKER_HOST.`,
  );
}

/** Without the environment's name: `edge`, `app-1f0c22d7`, `worker-mail-9a41b0c3`. */
export function shortName(environment: Environment, container: Docker.ContainerInfo): string {
  const name = nameOf(container);
  return name.startsWith(`${environment.name}-`) ? name.slice(environment.name.length + 1) : name;
}

/** A role, one kind of worker (`worker-mail`), or one container. */
export function groupsOf(environment: Environment, container: Docker.ContainerInfo): string[] {
  const short = shortName(environment, container);
  return [roleOf(container), short.replace(/-[0-9a-f]{8}$/, ""), short];
}

/** With no target, every container is meant. */
export function isCalled(
  environment: Environment,
  container: Docker.ContainerInfo,
  target?: string,
): boolean {
  const names = [...groupsOf(environment, container), nameOf(container)];
  return target === undefined || names.includes(target.trim().toLowerCase());
}

export async function containersFor(host: Host, target: string | undefined): Promise<Docker.ContainerInfo[]> {
  const { environment } = host;
  const all = await deployedContainers(host);
  const found = all.filter((container) => isCalled(environment, container, target));
  if (found.length > 0) return found;
  const choices = [...new Set(all.flatMap((container) => groupsOf(environment, container)))].join(", ");
  throw new Failure(`${environment.id} has no ${JSON.stringify(target)}. Use one of: ${choices}.`);
}
