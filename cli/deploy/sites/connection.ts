/** An edge on a guest's network. The engine keeps that over a restart, and Terraform's provider does not read it. */
import type Docker from "dockerode";
import { unlessMissing } from "../../host/engine/connect.ts";

async function isOn(edge: Docker.Container, network: string): Promise<boolean> {
  return network in ((await unlessMissing(edge.inspect()))?.NetworkSettings.Networks ?? {});
}

export async function connectEdge(docker: Docker, edge: Docker.Container, network: string): Promise<void> {
  if (await isOn(edge, network)) return;
  await docker
    .getNetwork(network)
    .connect({ Container: edge.id })
    .catch(async (error) => {
      // The owner's deploy and the guest's may both be at it.
      if (!(await isOn(edge, network))) throw error;
    });
}

/** A stopped one too, which would never start again once the network had gone. */
export async function disconnectEdge(docker: Docker, id: string, network: string): Promise<void> {
  const edge = docker.getContainer(id);
  if (!(await isOn(edge, network))) return;
  await docker
    .getNetwork(network)
    .disconnect({ Container: id, Force: true })
    .catch(async (error) => {
      if (await isOn(edge, network)) throw error;
    });
}
