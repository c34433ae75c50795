/** The host as it is, in plain data. */
import type Docker from "dockerode";
import type { Node, Service } from "../../host/swarm/api.ts";

export interface Inside {
  /** What a server has in force, as its reader returns it. */
  readonly reading?: unknown;
  /** Why a running service could not be read. */
  readonly fault?: string;
}

export interface LiveContainer extends Inside {
  readonly info: Docker.ContainerInspectInfo;
  /** What the container gets from its image. */
  readonly image?: Docker.ImageInspectInfo["Config"];
  /** The image's own files that were changed or deleted. */
  readonly changedFiles: readonly string[];
}

export interface LiveService {
  readonly service: Service;
  /** How many of its tasks are healthy, or still starting. */
  readonly alive: number;
  /** Why a task is not. */
  readonly fault?: string;
  readonly containers: readonly LiveContainer[];
  readonly outOfReach: readonly string[];
}

export interface LiveSwarm {
  /** By the ID in the state: that service, else the one that has taken its name. */
  readonly services: ReadonlyMap<string, LiveService>;
  readonly otherServices: readonly Service[];
  readonly nodes: readonly Node[];
  /** The node of the environment's engine. */
  readonly manager?: string;
}

export interface Live extends LiveSwarm {
  readonly now: number;
  /** By the ID in the state: that container, else the one that has taken its name. */
  readonly containers: ReadonlyMap<string, LiveContainer>;
  /** For a guest: the edge that it has joined, if that is there. */
  readonly joined?: LiveContainer | undefined;
  /** Every other container on the engine. */
  readonly others: readonly Docker.ContainerInfo[];
  readonly networks: readonly Docker.NetworkInspectInfo[];
  readonly volumes: readonly string[];
  /** The ID that each deployed image's name stands for now. */
  readonly images: ReadonlyMap<string, string | undefined>;
}

/** What is within reach of the container or the service that has this ID in the state. */
export function containersOf({ containers, services }: Live, id: string): readonly LiveContainer[] {
  return services.get(id)?.containers ?? [containers.get(id) ?? []].flat();
}
