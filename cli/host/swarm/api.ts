/** The parts of Swarm's API that firsthop reads. dockerode's types leave nearly all of it optional. */
import type Docker from "dockerode";

/** On a task's container: its service's ID. */
export const SERVICE_LABEL = "com.docker.swarm.service.id";
export const SERVICE_NAME_LABEL = "com.docker.swarm.service.name";

type Labels = Readonly<Record<string, string>>;

export interface ContainerSpec {
  readonly Image: string;
  readonly Labels?: Labels;
  readonly Env?: readonly string[];
  readonly User?: string;
  readonly Command?: readonly string[];
  readonly Args?: readonly string[];
  readonly CapabilityAdd?: readonly string[];
  readonly ReadOnly?: boolean;
  readonly Mounts?: readonly Docker.MountSettings[];
  readonly Secrets?: readonly unknown[];
  /** In nanoseconds. */
  readonly StopGracePeriod?: number;
  readonly [setting: string]: unknown;
}

export interface Service {
  readonly ID: string;
  readonly Version: { readonly Index: number };
  readonly CreatedAt: string;
  readonly Spec: {
    readonly Name: string;
    readonly Labels: Labels;
    readonly Mode: { readonly Replicated?: { readonly Replicas: number } };
    readonly TaskTemplate: {
      readonly ContainerSpec: ContainerSpec;
      readonly Resources?: { readonly Limits?: { readonly MemoryBytes?: number } };
      readonly Networks?: readonly { readonly Target: string; readonly Aliases?: readonly string[] }[];
    };
  };
}

export interface Task {
  readonly ID: string;
  readonly ServiceID: string;
  readonly NodeID?: string;
  /** Absent in a global service. */
  readonly Slot?: number;
  readonly DesiredState: string;
  readonly Spec: { readonly ContainerSpec: ContainerSpec };
  readonly Status: {
    readonly State: string;
    readonly Timestamp: string;
    readonly Err?: string;
    readonly ContainerStatus?: { readonly ContainerID?: string };
  };
  readonly NetworksAttachments?: readonly { readonly Addresses?: readonly string[] }[];
}

export interface Node {
  readonly ID: string;
  readonly Version: { readonly Index: number };
  readonly Spec: { readonly Labels?: Labels; readonly Availability: string };
  readonly Description: {
    readonly Hostname: string;
    readonly Platform: { readonly OS: string; readonly Architecture: string };
  };
  readonly Status: { readonly State: string; readonly Addr: string };
}

export async function listServices(docker: Docker, filters: { label?: string[] } = {}): Promise<Service[]> {
  return (await docker.listServices({ filters })) as unknown as Service[];
}

export async function listTasks(docker: Docker, services: readonly Service[]): Promise<Task[]> {
  // Filtering by service fails if a deploy has just removed one.
  const all: Task[] = await docker.listTasks();
  return all.filter(({ ServiceID }) => services.some(({ ID }) => ID === ServiceID));
}

export function listNodes(docker: Docker): Promise<Node[]> {
  return docker.listNodes();
}

/** Swarm also lists the last few tasks that have ended. */
export function isWanted({ DesiredState }: Task): boolean {
  return DesiredState === "running" || DesiredState === "ready";
}

export function isRunning(task: Task): boolean {
  return isWanted(task) && task.Status.State === "running";
}

export function isUsable({ Spec, Status }: Node): boolean {
  return Status.State === "ready" && Spec.Availability === "active";
}

/** Its container's name, less the task's own ID. */
export function taskName(service: string, { Slot, NodeID }: Task): string {
  return `${service}.${Slot ?? NodeID?.slice(0, 6)}`;
}

export function addressesOf({ NetworksAttachments = [] }: Task): string[] {
  return NetworksAttachments.flatMap(({ Addresses = [] }) => Addresses).map((cidr) =>
    cidr.replace(/\/.*/, ""),
  );
}
