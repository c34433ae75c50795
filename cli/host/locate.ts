/** Finds an environment's containers by the names that an operator types. */
import type Docker from "dockerode";
import { isHelper, isServer, isTask, kindOf } from "../../stacks/components/index.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { LABELS, type Owner } from "../../stacks/names.ts";
import { Failure } from "../terminal/failure.ts";
import { listContainers, nameOf, roleOf } from "./engine/containers.ts";
import type { Host } from "./host.ts";
import type { Unit, UnreachableReplica } from "./runtimes/runtime.ts";

type Named = Pick<Docker.ContainerInfo, "Names" | "Id" | "Labels">;

/** In the order of their names. */
export async function deployedContainers({ docker, environment }: Host): Promise<Docker.ContainerInfo[]> {
  const all = await listContainers(docker, environment);
  if (all.length > 0) return all.sort((a, b) => nameOf(a).localeCompare(nameOf(b)));
  throw new Failure(
    `The engine has no containers of ${environment.name}. Run "firsthop deploy ${environment.id}", or correct the environment's engine or DOCKER_HOST.`,
  );
}

/** Without the environment's name: `edge`, `app-1f0c22d7`, `worker-mail-9a41b0c3`. */
export function shortName(environment: Owner, container: Named): string {
  const name = nameOf(container);
  return name.startsWith(`${environment.name}-`) ? name.slice(environment.name.length + 1) : name;
}

/** A role, one of its kind (`worker-mail`), one container, or the description's own word for it (`mail`). */
export function groupsOf(environment: Environment, container: Named): string[] {
  const [role, short] = [roleOf(container), shortName(environment, container)];
  const group = short.replace(isServer(role) ? /\.\w+$/ : /(-[0-9a-f]{8})?(\.\w+)?$/, "");
  const word = group.slice(role.length + 1);
  const isFree = !kindOf(word)?.describe(environment).length;
  const synonym = kindOf(role)?.alsoCalled;
  return [
    role,
    group,
    short,
    ...(synonym ? [synonym] : []),
    ...(group.startsWith(`${role}-`) && !isTask(role) && isFree ? [word] : []),
  ];
}

/** With no target, every container is meant. */
export function isCalled(environment: Environment, container: Named, target?: string): boolean {
  const names = [...groupsOf(environment, container), nameOf(container)];
  return target === undefined || names.includes(target.trim().toLowerCase());
}

/** The newest that is deployed of a role or a component (`accessory-search`), running or not. */
export async function unitCalled({ environment, runtime }: Host, target: string): Promise<Unit | undefined> {
  return (await runtime.units()).find(({ Id, name, role }) =>
    groupsOf(environment, { Id, Names: [`/${name}`], Labels: { [LABELS.role]: role } })
      .slice(0, 2)
      .includes(target),
  );
}

export function asNamed({ name, labels }: UnreachableReplica): Named {
  return { Id: name, Names: [`/${name}`], Labels: labels };
}

/** The containers that a target means, and a sentence for each that is on a node out of reach. */
export async function locate(host: Host, target: string | undefined) {
  const { environment } = host;
  const [all, distant] = await Promise.all([deployedContainers(host), host.runtime.unreachableReplicas()]);
  const found = all.filter((container) => isCalled(environment, container, target));
  const outOfReach = distant
    .filter(
      (replica) => isCalled(environment, asNamed(replica), target) && !isHelper(roleOf(asNamed(replica))),
    )
    .map(
      ({ name, node }) =>
        `${name} is on ${node}, which this command cannot reach. Name its engine in swarm.nodes.`,
    );
  if (found.length > 0) return { found, outOfReach };
  if (outOfReach.length > 0) throw new Failure(outOfReach.join("\n"));
  const choices = [...new Set(all.flatMap((container) => groupsOf(environment, container)))].join(", ");
  throw new Failure(`${environment.id} has no ${JSON.stringify(target)}. Use one of: ${choices}.`);
}
