/** The seam between one host and a swarm, for the deploy's steps and the commands. */
import type Docker from "dockerode";
import type { Migration } from "../../../stacks/steps.ts";

/** What Terraform owns: a container, or on a swarm a service. A template and its copy are one unit. */
export interface Unit {
  /** As the state has it. */
  readonly Id: string;
  readonly name: string;
  readonly role: string;
  /** By name or by ID. */
  readonly networks: readonly string[];
  /** Its replicas', on those networks. */
  readonly addresses: readonly string[];
}

/** A replica on a node that there is no way into. Only the manager's word on it is known. */
export interface UnreachableReplica {
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly node: string;
  readonly state: string;
  readonly since: string;
  readonly image: string;
  readonly env: readonly string[];
}

/** A unit as it is deployed, secrets included, in the form that starts a task like it on the environment's engine. */
export type Blueprint = Omit<Migration, "timeoutMs" | "cpus"> & {
  readonly healthCommand?: readonly string[] | undefined;
};

export interface WaitOptions {
  /** For a health check that passes before the program has started. */
  readonly steadyMs?: number;
  /** Whether a crash from before the wait counts. */
  readonly isNew?: boolean;
}

export interface Runtime {
  /** The environment's engine. */
  readonly docker: Docker;
  /** How long a healthy replica's name may take to reach Traefik. */
  readonly discoveryMs: number;
  /** What an operator types before a unit's name to take it out of service. */
  readonly stopCommand: string;

  /** Throws if the environment cannot run here. */
  check(): Promise<void>;
  /** Decides where Traefik and the stores run. */
  place(): Promise<void>;
  edgeEngines(): Promise<Docker[]>;
  /** Newest first. */
  units(): Promise<Unit[]>;
  blueprint(name: string): Promise<Blueprint>;
  remove(name: string): Promise<void>;
  /** Stops all its replicas until `resume`, which need not come from the same process. */
  halt(name: string): Promise<void>;
  resume(name: string): Promise<void>;
  /** Notes how a server is deployed. The function that it returns puts that in the place of whatever has the name then. */
  snapshot(name: string): Promise<() => Promise<void>>;
  /** One replica. On a swarm it comes back as another container. */
  restart(container: Docker.Container): Promise<void>;
  /** Until Terraform has created this revision of it, and it is healthy. */
  waitForService(name: string, revision: string, timeoutMs: number): Promise<void>;
  waitForRelease(name: string, timeoutMs: number, options: WaitOptions): Promise<void>;

  /** Those of the nodes within reach. */
  engines(): Promise<Docker[]>;
  /** The engine, with the containers of every node within reach. */
  everywhere(): Promise<Docker>;
  unreachableReplicas(): Promise<UnreachableReplica[]>;
  /** What is wrong with the nodes. */
  faults(): Promise<string[]>;
}
