import type { DataRisk } from "../description/data-loss.ts";
import type { Environment } from "../description/environment.ts";
import type { FileVolumeKey, Mount, NetworkKey, Place, Role, VolumeKey } from "../names.ts";
import type { Database } from "../steps.ts";

/** What holds for every container of one role, in any environment. */
export interface Kind {
  /** Its containers' label. */
  readonly role: Role;
  /** Another word that `logs` and `exec` take for it. */
  readonly alsoCalled?: string;
  /** A server stops before its successor starts, a release starts beside its predecessor, and a task ends. */
  readonly lifecycle: "server" | "release" | "task";
  readonly title: string;
  /** How a plan words its replacement. Default: as a server's. */
  readonly replacement?: string;
  /** Its work may go on after its release is replaced. stacks/runtimes/template.ts says how. */
  readonly outlastsRelease?: boolean;
  /** What the site suffers meanwhile, as a plan and a repair say it. */
  readonly interruption?: { readonly plan: string; readonly repair: string };
  /** Only the first hop publishes ports. What is routed gets its requests, and runs the limiter. */
  readonly traffic?: "first-hop" | "routed";
  /** The folder on its guarded volume, and a variable that must stay inside it. */
  readonly data?: { readonly directory: string; readonly variable?: string };
  /** Its part of a backup, and why an environment has none to take, if so. */
  readonly backup?: { readonly part: string; absence(environment: Environment): string | undefined };
  /** The nodes of a swarm that it is pinned to, and whether it runs once on each node that it may. */
  readonly place?: Place;
  readonly onEveryNode?: boolean;
  /** It serves firsthop, and is of no interest to an operator. */
  readonly isHelper?: boolean;
  /** Its image is the user's choice, so it may have no shell, and volumes that nothing accounts for. */
  readonly isForeign?: boolean;
  /** What `firsthop exec` runs. Default: the words, or busybox's shell. */
  console?(words: readonly string[]): { command: readonly string[]; env?: Record<string, string> };
  /**
   * With those that are not `used`: prevent_destroy would go away with a volume's block.
   * `guardedAs` gives it prevent_destroy, unless `allowDataLoss` has that name.
   */
  volumes?(
    environment: Environment,
  ): { key: VolumeKey; used?: boolean; isDisposable?: boolean; guardedAs?: string }[];
  /** How a change of the description endangers its data. */
  dataRisks?(before: Environment, after: Environment): Iterable<DataRisk>;
  describe(environment: Environment): (Partial<Component> & Pick<Component, "workload">)[];
}

/** One thing that an environment runs. */
export interface Component {
  readonly kind: Kind;
  /** Ends its state address, as `worker_mail` does. Default: the role. */
  readonly id: string;
  /** What the commands call it: `worker-mail`. */
  readonly name: string;
  /** Where the description has it: `workers.mail`. */
  readonly setting: string;
  /** Absent where it runs the release's. */
  readonly image?: string;
  readonly replicas: number;
  readonly workload: Workload;
  /** The volumes that its part of the description names. Others may mount them too. */
  readonly files?: readonly FileVolume[];
  /** Programs that a deploy copies for it: out of an image, or out of the image of the server with the ID `from`. */
  readonly programs?: readonly { from: string; image?: string; names: readonly string[] }[];
  /** What a deploy checks its image for, and creates in it. */
  readonly database?: Database;
  /** Its kind's, or the data node if it mounts a volume of files. */
  readonly place?: Place;
}

export interface FileVolume {
  readonly key: FileVolumeKey;
  /** Where the description has it: `app.volumes.uploads`. */
  readonly setting: string;
  readonly path: string;
  /** Whether its holder is paused for a backup's copy. False leaves it out of backups. */
  readonly backup: "pause" | "live" | false;
}

/**
 * A component's container, apart from how it is run. Its strings are Terraform templates.
 * It is hashed, so a new field with a value restarts what has it.
 */
export interface Workload {
  readonly role: Role;
  readonly user: string;
  readonly entrypoint?: readonly string[];
  readonly command?: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly networks: readonly NetworkKey[];
  /** The name that its neighbours reach it by. */
  readonly alias?: string;
  readonly mounts: readonly Mount[];
  readonly ports?: readonly { ip: string; external: number; internal: number }[];
  readonly readOnly: boolean;
  /** Folders in memory, besides /tmp. */
  readonly writable?: readonly string[];
  /** The size of each of `writable`. */
  readonly writableMb?: number;
  /** Those that it keeps. */
  readonly capabilities?: readonly string[];
  readonly cpus?: number;
  readonly memoryMb: number;
  /** How much of that /dev/shm may take. Default: the engine's, 64. */
  readonly sharedMemoryMb?: number;
  readonly healthCommand: readonly string[];
  /** The pause between health checks on one host. Default: a minute. A swarm has one pause for all. */
  readonly healthIntervalMs?: number;
  readonly startTimeoutMs: number;
  readonly stopSignal?: string;
  readonly stopTimeoutMs: number;
  /** Run under Docker's init, so that a program with no signal handlers still stops. */
  readonly init: boolean;
  /** A command can attach to its input. Only on one host. */
  readonly keepsInputOpen?: boolean;
}
