import type { NetworkKey, Role, VolumeKey } from "../names.ts";

/** What one kind of container is, apart from how it is run. Its strings are Terraform templates. */
export interface Workload {
  readonly role: Role;
  readonly user: string;
  readonly entrypoint?: readonly string[];
  readonly command?: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly networks: readonly NetworkKey[];
  /** The name that its neighbours reach it by. */
  readonly alias?: string;
  readonly mounts: readonly { volume: VolumeKey; target: string; readOnly?: boolean }[];
  readonly ports?: readonly { ip: string; external: number; internal: number }[];
  readonly readOnly: boolean;
  /** Folders in memory, besides /tmp. */
  readonly writable?: readonly string[];
  readonly memoryMb: number;
  /** How much of that /dev/shm may take. Default: the engine's, 64. */
  readonly sharedMemoryMb?: number;
  readonly healthCommand: readonly string[];
  readonly startTimeoutMs: number;
  readonly stopSignal?: string;
  readonly stopTimeoutMs: number;
  /** Run under Docker's init, so that a program with no signal handlers still stops. */
  readonly init: boolean;
}
