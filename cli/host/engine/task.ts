import { randomUUID } from "node:crypto";
import type Docker from "dockerode";
import { taskLabels } from "../../../stacks/components/task.ts";
import { dockerName, type Mount } from "../../../stacks/names.ts";
import type { Migration, StepContext } from "../../../stacks/steps.ts";
import { poll } from "../../system/poll.ts";
import { Failure } from "../../terminal/failure.ts";
import { ownedBy, readLog, removeContainer } from "./containers.ts";
import { envList } from "./exec.ts";

export interface Task extends Partial<Migration> {
  readonly command: readonly string[];
  readonly name?: string;
  /** It runs among this lock's processes, so the kernel ends it with the lock. */
  readonly lockId?: string;
  readonly removesItself?: boolean;
  /** Containers whose volumes it shares. */
  readonly volumesFrom?: readonly string[];
  readonly isUnconfined?: boolean;
  /** If the host runs out of memory, the kernel kills it before anything that serves. */
  readonly isExpendable?: boolean;
  /** Reading its input waits for good, where it would otherwise end at once. */
  readonly keepsInputOpen?: boolean;
  /** The name that others reach it by, on its first network. */
  readonly alias?: string;
  readonly sysctls?: Readonly<Record<string, string>>;
  readonly labels?: Readonly<Record<string, string>>;
  readonly restart?: "on-failure" | "always";
  readonly healthCommand?: readonly string[];
  /** A container port to publish on a port of the engine's choosing. */
  readonly publish?: { readonly ip: string; readonly port: number };
}

export type TaskContext = Pick<StepContext, "owner" | "toolsImage">;

export const CONFINED = { Init: true, CapDrop: ["ALL"], SecurityOpt: ["no-new-privileges"] };

/** What root needs to copy any user's files, with their owners and modes. */
export const KEEPS_OWNERS = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"];

/** For a task that only waits for commands. */
export const IDLE = { entrypoint: ["sh", "-c"], command: ["while :; do sleep 3600; done"] };

export function taskName({ owner }: TaskContext, name = `task-${randomUUID().slice(0, 8)}`): string {
  return dockerName(owner, name);
}

export function engineMount({ volume, target, readOnly, noCopy }: Mount<string>): Docker.MountSettings {
  return {
    Type: "volume",
    Source: volume,
    Target: target,
    ReadOnly: readOnly,
    ...(noCopy && { VolumeOptions: { NoCopy: true } as Docker.MountSettings["VolumeOptions"] }),
  };
}

/** Starts a short-lived container: by default busybox, with no network and no privileges. */
export async function startTask(docker: Docker, context: TaskContext, task: Task): Promise<Docker.Container> {
  const [firstNetwork = "none", ...otherNetworks] = task.networks ?? [];
  const port = `${task.publish?.port}/tcp`;
  const container = await docker.createContainer({
    name: taskName(context, task.name),
    Image: task.image ?? context.toolsImage,
    Entrypoint: task.entrypoint && [...task.entrypoint],
    Cmd: [...task.command],
    Env: envList(task.env ?? {}),
    User: task.user,
    OpenStdin: task.keepsInputOpen,
    Labels: { ...taskLabels(context.owner), ...task.labels },
    Healthcheck: { Test: task.healthCommand ? ["CMD", ...task.healthCommand] : ["NONE"] },
    NetworkingConfig: task.alias ? { EndpointsConfig: { [firstNetwork]: { Aliases: [task.alias] } } } : {},
    ExposedPorts: task.publish && { [port]: {} },
    HostConfig: {
      NetworkMode: firstNetwork,
      Sysctls: task.sysctls,
      PortBindings: task.publish && { [port]: [{ HostIp: task.publish.ip, HostPort: "" }] },
      Mounts: task.mounts?.map(engineMount),
      VolumesFrom: task.volumesFrom && [...task.volumesFrom],
      ...(!task.isUnconfined && CONFINED),
      PidMode: task.lockId && `container:${task.lockId}`,
      AutoRemove: task.removesItself,
      RestartPolicy: task.restart && { Name: task.restart },
      OomScoreAdj: task.isExpendable ? 1000 : undefined,
      ReadonlyRootfs: task.readOnly ?? true,
      Tmpfs: task.tmpfs,
      CapAdd: task.capabilities,
      Memory: (task.memoryMb ?? 128) * 1024 * 1024,
      NanoCpus: task.cpus && Math.round(task.cpus * 1e9),
      LogConfig: { Type: "json-file", Config: { "max-size": "10m" } },
    },
  });
  try {
    for (const network of otherNetworks)
      await docker.getNetwork(network).connect({ Container: container.id });
    await container.start();
  } catch (error) {
    await removeContainer(container);
    throw new Failure(`${task.command[0]} could not start: ${(error as Error).message}`);
  }
  return container;
}

/** Gives `act` a container to run commands in. A mount with no name is scratch space, which goes with it. */
export async function withTask<T>(
  docker: Docker,
  context: TaskContext,
  task: Partial<Task>,
  act: (container: Docker.Container) => Promise<T>,
): Promise<T> {
  const container = await startTask(docker, context, { ...IDLE, ...task, removesItself: true });
  try {
    return await act(container);
  } finally {
    await container.remove({ force: true, v: true }).catch(() => {});
  }
}

/** Runs a task to its end and removes it. The code is undefined if it ran out of time. */
export async function runTask(
  docker: Docker,
  context: TaskContext,
  task: Task,
  remove = removeContainer,
): Promise<{ code?: number; output: string }> {
  const container = await startTask(docker, context, task);
  try {
    const code = await exitCode(container, task.timeoutMs ?? 60_000);
    return { code, output: await readLog(container, { tail: 40 }) };
  } finally {
    await remove(container);
  }
}

export async function runTaskOrFail(docker: Docker, context: TaskContext, task: Task): Promise<string> {
  const { code, output } = await runTask(docker, context, task);
  if (code !== 0)
    throw new Failure(`A helper container ${code ? `exited with ${code}` : "ran out of time"}:\n${output}`);
  return output;
}

/** For the holder of the lock. A step that ended midway leaves its task, which keeps a volume from being removed. */
export async function removeLeftTasks(docker: Docker, { owner }: TaskContext): Promise<void> {
  const filters = { name: [`^/${dockerName(owner, "task")}-[0-9a-f]{8}$`], status: ["created", "exited"] };
  const left = await docker.listContainers({ all: true, filters: { ...filters, ...ownedBy(owner) } });
  const holding = left.filter(({ Mounts }) => Mounts.some(({ RW }) => RW));
  await Promise.all(holding.map(({ Id }) => removeContainer(docker.getContainer(Id))));
}

export async function exitCode(container: Docker.Container, timeoutMs: number): Promise<number | undefined> {
  let code: number | undefined;
  await poll(timeoutMs, async () => {
    const { State } = await container.inspect();
    if (!State.Running) code = State.ExitCode;
    return !State.Running;
  });
  return code;
}
