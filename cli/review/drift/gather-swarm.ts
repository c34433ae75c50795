/** Reads a swarm's services, and their containers on the nodes within reach. It changes nothing. */
import type Docker from "dockerode";
import { isHelper } from "../../../stacks/components/index.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import {
  isUsable,
  isWanted,
  listNodes,
  listServices,
  listTasks,
  SERVICE_LABEL,
  taskName,
} from "../../host/swarm/api.ts";
import { type Deployed, roleInState } from "../../project/terraform/deployed.ts";
import type { LiveService, LiveSwarm } from "./live.ts";
import { readInside } from "./servers.ts";

export async function gatherSwarm(
  docker: Docker,
  deployed: Deployed,
  listed: readonly Docker.ContainerInfo[],
): Promise<LiveSwarm> {
  const services = new Map<string, LiveService>();
  if (deployed.services.length === 0) return { services, otherServices: [], nodes: [] };
  const [all, nodes, info] = await Promise.all([listServices(docker), listNodes(docker), docker.info()]);
  const everyTask = await listTasks(docker, all);

  await Promise.all(
    deployed.services.map(async ({ attributes }) => {
      const service =
        all.find(({ ID }) => ID === attributes.id) ?? all.find(({ Spec }) => Spec.Name === attributes.name);
      if (!service) return;
      const role = roleInState(attributes);
      const tasks = everyTask.filter(({ ServiceID }) => ServiceID === service.ID);
      const alive = tasks.filter(
        (task) =>
          isWanted(task) &&
          ["starting", "running"].includes(task.Status.State) &&
          nodes.some((node) => node.ID === task.NodeID && isUsable(node)),
      );
      const near = listed.filter(({ Labels }) => Labels[SERVICE_LABEL] === service.ID);
      const containers = near.map(async ({ Id }) => {
        const container = docker.getContainer(Id);
        const info = await unlessMissing(container.inspect());
        if (!info) return [];
        return [
          { info, changedFiles: [], ...(await readInside(role, container, info, deployed.environment)) },
        ];
      });
      const far = alive.filter(
        ({ Status }) => !near.some(({ Id }) => Id === Status.ContainerStatus?.ContainerID),
      );
      services.set(attributes.id, {
        service,
        alive: alive.length,
        fault: tasks.find(({ Status }) => Status.Err)?.Status.Err,
        containers: (await Promise.all(containers)).flat(),
        outOfReach: isHelper(role) ? [] : far.map((task) => taskName(service.Spec.Name, task)),
      });
    }),
  );
  const matched = [...services.values()].map(({ service }) => service);
  const otherServices = all.filter((service) => !matched.includes(service));
  return { services, otherServices, nodes, manager: info.Swarm.NodeID };
}
