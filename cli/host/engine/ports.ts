/** Who has a port of the host's. */
import type Docker from "dockerode";
import { isEdge } from "../../../stacks/components/index.ts";
import { LABELS } from "../../../stacks/names.ts";
import { SERVICE_LABEL } from "../swarm/api.ts";
import { nameOf, roleOf } from "./containers.ts";

export function overlaps(address: string, other: string): boolean {
  return ["0.0.0.0", "::", address].includes(other) || address === "0.0.0.0";
}

export function portHolder(containers: readonly Docker.ContainerInfo[], address: string, port: number) {
  return containers.find(({ Ports }) =>
    Ports?.some(({ PublicPort, IP }) => PublicPort === port && overlaps(address, IP)),
  );
}

/** With no `holder`, it is not a container. */
export function portTaken(port: number, holder?: Docker.ContainerInfo): string {
  const name =
    holder && isEdge(roleOf(holder)) && !holder.Labels[SERVICE_LABEL] && holder.Labels[LABELS.name];
  if (name)
    return `${port} is taken by the Traefik of ${name}. Share it with edge: { join: "${name}" }, or change the environment's ports.`;
  return `${port} is taken by ${holder ? `the container ${nameOf(holder)}` : "a program on the host"}. Stop it, or change the environment's ports.`;
}
