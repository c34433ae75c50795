/** The contract between a stack and the steps that its deploy runs. */
import { PATHS } from "../agent/config.ts";
import type { Wanted } from "../postgres/fit.ts";
import type { Routes } from "../traefik/routes.ts";
import type { EdgeCapabilities, Site } from "../traefik/sites.ts";
import type { HealthTarget } from "./components/health-request.ts";
import type { Swarm } from "./description/schema.ts";
import type { Mount, NetworkKey, Owner } from "./names.ts";

export const STEP_VARIABLE = "firsthop_step";
export const TOOLS_DIRECTORY = PATHS.tools;
export const BUSYBOX = `${TOOLS_DIRECTORY}/busybox`;
export const SECRETS_DIRECTORY = "/run/secrets";

/**
 * An empty volume that "prepare" removes and "services" puts back. After a deploy that died between the
 * two, Terraform finds it missing, and so runs "prepare" again, on whichever machine deploys next.
 */
export const SETTLED_VOLUME = "settled";

/** In the stack's folder. "prepare" writes `<its ID>.json` there, with a subnet for each network that is to be made. */
export const SUBNETS_FOLDER = ".terraform/firsthop-subnets";

/** The resource that Terraform removes if it means to replace a network. */
export const INTENT_RESOURCE = "network_changes";

/** For a step before removal: the triggers that its resource was made with, as JSON. */
export const FORMER_VARIABLE = "firsthop_former";

export interface EngineAddress {
  /** Absent where DOCKER_HOST decides. */
  readonly host?: string;
  readonly sshOptions: readonly string[];
}

/** What the deploy adds to the input of every step. */
export interface StepContext {
  readonly owner: Owner;
  readonly engine: EngineAddress;
  readonly toolsImage: string;
  readonly swarm?: Swarm;
  /** Absent on a swarm. */
  readonly site?: Site;
}

/** Values to keep out of anything printed. */
interface Masked {
  readonly secrets: readonly string[];
}

export interface Releasing extends Masked {
  /** Whether the app's image comes from a step, by app.build or app.send, and so has a tag of that step's. */
  readonly isBuilt: boolean;
}

/** A program, and the volumes that it must be able to write to. */
export interface VolumeUser {
  readonly image: string;
  readonly user: string;
  /** Whether it has the capabilities to look after that itself, if it is root. */
  readonly setsOwners: boolean;
  readonly volumes: readonly Mount<string>[];
}

/** A database whose image the user chose, and so must be asked what it is. */
export interface Database extends Wanted {
  readonly role: string;
  readonly volume: string;
  /**
   * Present where the description has `parameters`, which only Postgres itself can check. The server's arguments are JSON
   * in base64, because Terraform reads some steps' input as a template, and others' as it is.
   */
  readonly tuning?: { readonly encodedArguments: string; readonly memoryMb: number };
}

/** Programs that the agent runs, and the image that has them. */
export interface ProgramSource {
  readonly image: string;
  readonly names: readonly string[];
}

/** An image that a deploy will run: pulled from a registry, or sent from this machine. */
export interface Incoming {
  readonly image: string;
  readonly isSent?: boolean;
}

/** Those of the app's accounts in the built-in stores. */
export interface Passwords {
  readonly passwords: { readonly postgres?: string; readonly valkey?: string };
}

/** The containers that a switch moves the traffic to. */
export interface NewRelease extends Releasing {
  /** The new containers' names, or on a swarm the new services'. */
  readonly app: readonly string[];
  readonly workers: readonly string[];
  /** The names that Traefik reaches the new replicas by. */
  readonly replicas: readonly string[];
  readonly health: HealthTarget;
  readonly healthPass: string;
  readonly startTimeoutMs: number;
  readonly drainTimeoutMs: number;
  readonly secretsVolume?: string;
  /** Where the new release has its volumes. */
  readonly volumePaths: readonly string[];
}

export interface Steps {
  /** Before a new state gets its first resource. The checks that come before every step are all that it does. */
  readonly admit: object;
  /** Before a network is replaced or destroyed on purpose. */
  readonly "expect-new-network": object;
  /** Before anything is removed because a network is to have a new ID. */
  readonly "guard-networks": object;
  /** Before a service is removed: can its replacement work? */
  readonly preflight: {
    readonly images: readonly string[];
    /** The whole deploy's, which must be made for the host. */
    readonly incoming?: readonly Incoming[];
    /** Trying the network takes seconds, so one service's check does it for all. */
    readonly triesNetwork: boolean;
    /** Before the edge is removed: what its successor would do for guests, if it has one that takes them. */
    readonly successor?: { readonly capabilities?: EdgeCapabilities };
    readonly ipv6: boolean;
    readonly isPublic: boolean;
    /** Where its edge publishes, on one host. */
    readonly published?: { readonly address: string; readonly ports: readonly number[] };
    readonly database?: Database;
    /** Each with the paths that it mounts something at. */
    readonly accessories?: readonly { setting: string; image: string; mounted: readonly string[] }[];
  };
  /** Before networks and services are created: clear up after a killed deploy, and ready the volumes. */
  readonly prepare: Steps["preflight"] &
    Passwords & {
      /** New each time. */
      readonly id: string;
      /** `pipes` are the keys of the volumes through which it pauses containers. */
      readonly agent?: { readonly programs: readonly ProgramSource[]; readonly pipes: readonly string[] };
      /** The stores that the environment keeps on its host. */
      readonly stores: readonly string[];
      /** Those that need a subnet if they do not exist. Absent where the engine is to pick. */
      readonly networks?: readonly NetworkKey[];
      /** Whether anything mounts the volume of tools. */
      readonly needsTools: boolean;
      readonly acme?: { readonly authority?: string };
      /** The servers whose images the user chose, each with its container's name. */
      readonly foreign?: readonly (VolumeUser & { name: string })[];
    };
  /** Waits for the edge and the stores, by name, as a dependency would make them create-before-destroy. */
  readonly services: Masked &
    Passwords & {
      readonly services: readonly { name: string; role: string; revision: string; timeoutMs: number }[];
      /** Absent where the host keeps neither a database nor a volume of files. */
      readonly keepsData?: { readonly hasRepository: boolean; readonly mayLoseIt: boolean };
      readonly database?: Database;
    };
  /** Whenever the context or the build's settings change. Paths are relative to the stack's folder. */
  readonly build: Masked & {
    /** New each time, and the image's tag. */
    readonly id: string;
    readonly context: string;
    readonly dockerfile: string;
    readonly target?: string;
    readonly args: Readonly<Record<string, string>>;
    readonly buildSecrets: Readonly<Record<string, string>>;
    readonly logins: readonly Login[];
    readonly cacheMb: number;
    /** Whether it runs on the deploying machine's engine. */
    readonly sends?: boolean;
  };
  /** Whenever the image on the deploying machine is another. */
  readonly send: {
    /** New each time, and the image's tag on the host. */
    readonly id: string;
    readonly image: string;
    /** What the plan was made for. */
    readonly fingerprint: string;
  };
  /** Before a release with another image. `folders` has each URL prefix's folder in it. */
  readonly assets: Releasing & { readonly image: string; readonly folders: Readonly<Record<string, string>> };
  /** Once per release, before its containers start. */
  readonly release: Releasing &
    VolumeUser & {
      /** New each time, and the label of its containers. */
      readonly id: string;
      /** By the deploying machine's clock. */
      readonly plannedAt: string;
      readonly imageName: string;
      /** On a swarm: what the other nodes pull. */
      readonly reference?: string;
      /** The names of the variables that hold secrets. */
      readonly secretVariables: readonly string[];
      readonly stopsFirst: boolean;
      /** The paths that the description mounts something at. */
      readonly mounted: readonly string[];
      /** Whether it may go ahead without what the serving release wrote to any other VOLUME. */
      readonly mayLeaveData: boolean;
      readonly secretFiles?: SecretFiles;
      readonly migration?: Migration;
      /** Only for a preview. */
      readonly seed?: Migration;
      /** Whether scheduled backups have to wait for the migration. */
      readonly isBackedUp?: true;
    };
  /** Moves traffic to the new replicas once they are healthy, and lets the old ones finish. */
  readonly switch: Passwords & {
    readonly routes: Routes;
    readonly domains: readonly string[];
    /** Absent where the environment is only an edge. */
    readonly release?: NewRelease | undefined;
  };
  /** As soon as an edge is new: connects it to its guests' networks. */
  readonly rejoin: object;
  /** Before a guest's network goes: takes its routes and its claim off the edge, and the edge off the network. */
  readonly leave: object;
  /** Before a swarm loses an accessory: stops all but these. */
  readonly dismiss: { readonly staying: readonly string[] };
  /** First in a destroy: stops the release, and a swarm's accessories. */
  readonly retire: object;
  /** Last in a destroy: removes the history of releases, with their images and logs. */
  readonly forget: object;
}

export interface Login {
  readonly address: string;
  readonly username: string;
  readonly password: string;
}

export interface SecretFiles {
  readonly volume: string;
  readonly files: Readonly<Record<string, string>>;
}

export interface Migration {
  readonly image: string;
  readonly entrypoint?: readonly string[];
  readonly command: readonly string[];
  readonly capabilities?: readonly string[];
  readonly cpus?: number;
  readonly user: string;
  readonly env: Readonly<Record<string, string>>;
  readonly networks: readonly string[];
  readonly mounts: readonly Mount<string>[];
  readonly readOnly: boolean;
  readonly tmpfs: Readonly<Record<string, string>>;
  readonly memoryMb: number;
  readonly timeoutMs: number;
}

export type StepInput<Name extends keyof Steps> = StepContext &
  Steps[Name] & {
    readonly lockId: string;
    /** From `FORMER_VARIABLE`. */
    readonly former: Readonly<Record<string, string | undefined>>;
  };
