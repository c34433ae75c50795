/** Labels the nodes that services are pinned to. The provider has no resource for a node. */
import type Docker from "dockerode";
import { edgeKind } from "../../../stacks/components/edge.ts";
import { nodeLabel, type Owner, type Place } from "../../../stacks/names.ts";
import { Failure } from "../../terminal/failure.ts";
import { listNodes, type Node } from "./api.ts";

/** A node, and a way into its engine. */
export interface Member {
  readonly docker: Docker;
  readonly nodeId: string;
}

/** With no `manager`, the engine must be one. */
export async function identify(docker: Docker, name: string, manager?: Member): Promise<Member> {
  const { NodeID: nodeId = "", ControlAvailable } = (await docker.info()).Swarm ?? {};
  if (!manager && !ControlAvailable) {
    throw new Failure(
      `${name} is not a swarm's manager. Run "docker swarm init" there, or remove the swarm setting.`,
    );
  }
  if (manager && !(await listNodes(manager.docker)).some(({ ID }) => ID === nodeId)) {
    throw new Failure(
      `${name} is not in the swarm. Run "docker swarm join" there, or remove it from the swarm setting.`,
    );
  }
  return { docker, nodeId };
}

/** Only a person can tell which of two nodes has the data that counts. */
export function checkDataNode(nodes: readonly Node[], nodeId: string | undefined, owner: Owner): void {
  const label = nodeLabel(owner, "data");
  const other = nodes.find(({ ID, Spec }) => ID !== nodeId && Spec.Labels?.[label]);
  if (!other) return;
  throw new Failure(
    `The data of ${owner.name} is marked as on the node ${other.Description.Hostname} (${other.Status.Addr}), and engine names another. Name that one. Or, to go on with what this engine has, run "docker node update --label-rm ${label} ${other.ID}".`,
  );
}

export async function labelNodes(manager: Member, edges: readonly Member[], owner: Owner): Promise<void> {
  const places = [
    [nodeLabel(owner, "data"), [manager]],
    [nodeLabel(owner, edgeKind.place as Place), edges],
  ] as const;
  for (const { ID, Spec, Version } of await listNodes(manager.docker)) {
    const labels = { ...Spec.Labels };
    for (const [label, members] of places) {
      if (members.some(({ nodeId }) => nodeId === ID)) labels[label] = "true";
      else delete labels[label];
    }
    if (JSON.stringify(labels) === JSON.stringify({ ...Spec.Labels })) continue;
    await manager.docker.getNode(ID).update({ ...Spec, Labels: labels, version: Version.Index });
  }
}
