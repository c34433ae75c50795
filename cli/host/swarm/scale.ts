/** Stops and starts what a swarm runs. Swarm would replace a container that was merely stopped. */
import Docker from "dockerode";
import { poll } from "../../system/poll.ts";
import { Failure } from "../../terminal/failure.ts";
import { stopContainer } from "../engine/containers.ts";
import { listNodes, listTasks, SERVICE_LABEL, type Service, type Task } from "./api.ts";

/** On a halted service: how many replicas it had. */
const HALTED = "firsthop.halted";
const SLACK_MS = 60_000;
const ENDED = ["complete", "shutdown", "failed", "rejected", "orphaned", "remove"];

async function scale(docker: Docker, { ID, Version, Spec }: Service, Replicas: number, Labels: object) {
  const spec = { ...Spec, Labels, Mode: { Replicated: { Replicas } } };
  await docker.getService(ID).update({ _query: { version: Version.Index }, _body: spec });
}

export async function haltService(docker: Docker, name: string): Promise<void> {
  const service: Service = await docker.getService(name).inspect();
  const { Labels, Mode, TaskTemplate } = service.Spec;
  const replicas = Mode.Replicated?.Replicas;
  if (replicas) await scale(docker, service, 0, { ...Labels, [HALTED]: String(replicas) });

  let left: Task[] = [];
  const graceMs = (TaskTemplate.ContainerSpec.StopGracePeriod ?? 0) / 1e6;
  await poll(graceMs + SLACK_MS, async () => {
    const [tasks, nodes] = await Promise.all([listTasks(docker, [service]), listNodes(docker)]);
    const isUp = ({ NodeID }: Task) =>
      nodes.some(({ ID, Status }) => ID === NodeID && Status.State === "ready");
    left = tasks.filter((task) => isUp(task) && !ENDED.includes(task.Status.State));
    return left.length === 0;
  });
  if (left.length > 0)
    throw new Failure(`${name} did not stop. "docker service ps ${name}" shows where it runs.`);
}

export async function resumeService(docker: Docker, name: string): Promise<void> {
  const service: Service = await docker.getService(name).inspect();
  const { [HALTED]: replicas, ...labels } = service.Spec.Labels;
  if (replicas) await scale(docker, service, Number(replicas), labels);
}

/** Waits until the container's node runs its successor. */
export async function replaceTask(container: Docker.Container): Promise<void> {
  const node = new Docker({ modem: container.modem } as Docker.DockerOptions);
  const { Name, Config } = await container.inspect();
  const filters = { label: [`${SERVICE_LABEL}=${Config.Labels[SERVICE_LABEL]}`] };
  await stopContainer(container);
  if (!(await poll(SLACK_MS, async () => (await node.listContainers({ filters })).length > 0)))
    throw new Failure(`The swarm did not replace ${Name.slice(1)}. "docker service ls" may say why.`);
}
