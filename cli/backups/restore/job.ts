/** What the steps of a restore share. A drill takes the same steps, with a scratch copy as their target. */
import type Docker from "dockerode";
import type { Task } from "../../host/engine/task.ts";
import type { Host } from "../../host/host.ts";
import type { Lock } from "../../host/lock/lock.ts";
import type { Blueprint } from "../../host/runtimes/runtime.ts";
import { withHelper } from "../helpers.ts";
import type { Manifest } from "../manifest.ts";
import type { Scope } from "../scope.ts";
import type { Server, Slot } from "./records.ts";

/** A backup, in a folder or in a repository. */
export interface Source {
  readonly manifest: Manifest;
  /** Gives one of its files to a command as its input, and returns the command's output. */
  feed(file: string, container: Docker.Container, command: readonly string[]): Promise<string>;
  /** Containers whose volumes `feed` needs in the container that it feeds. */
  readonly volumesFrom: readonly string[];
  /** For a backup in a repository: writes a volume's tree into a volume. `watch` is to be put around the work. */
  restoreTree?(setting: string, volume: string, watch: (work: Promise<void>) => Promise<void>): Promise<void>;
  /** Where a file or a tree is on this machine, if it is here. */
  pathOf?(file: string): string;
  /** For an import: what to call it, in place of the manifest's title. */
  readonly title?: string;
  /** For an import: makes the app's database in the private server, which has no role but the superuser yet. */
  makeAppDatabase?(job: Job, server: Docker.Container, major: number): Promise<Loaded>;
}

/** Where the data goes: the live environment, or a drill's scratch copy of it. */
export interface Target {
  /** The volume that stands for one of the environment's. */
  volume(name: string): string;
  /** What each container of the work needs besides its own settings. */
  readonly helperSettings: Partial<Task>;
  /** Starts them on the data that is in place, and throws if one does not become healthy. */
  start(servers: readonly Server[]): Promise<void>;
  migrate(app: Blueprint): Promise<void>;
}

export interface Job {
  /** Names the record of this restore, and the copies of what it replaces. */
  readonly id: string;
  readonly host: Host;
  readonly lock: Lock;
  readonly target: Target;
}

/** What the operator chose. */
export interface Choices {
  readonly scope: Scope;
  readonly emptyTables: readonly string[];
  readonly dropKeys: readonly string[];
  readonly withJobs: boolean;
}

export interface Loading extends Job, Choices {
  readonly source: Source;
}

/** One part of a backup, loaded beside the live data. */
export interface Loaded {
  readonly slot?: Slot;
  /** Counts, such as `{ tables: 4, rows: 1200 }`. */
  readonly found: Readonly<Record<string, number>>;
  readonly rowsByTable?: Readonly<Record<string, number>>;
  /** For Postgres: the tables whose sessions were ended. */
  readonly signedOutOf?: readonly string[];
  readonly notes?: readonly string[];
  /** What came back incomplete. */
  readonly problems?: readonly string[];
  /** For a part that replaces nothing: adds it to the live environment, once the restore stands. */
  add?(): Promise<void>;
}

/** Runs its arguments. What a failed command leaves unread is drained, so that its complaint arrives. */
export const DRAINING = '"$@"; code=$?; cat >/dev/null; exit $code';

/** Gives `act` a container that ends with the lock. */
export function inHelper<T>(
  { host, lock, target }: Job,
  needs: Partial<Task>,
  act: (helper: Docker.Container) => Promise<T>,
): Promise<T> {
  return withHelper(host, lock, { isExpendable: true, ...needs, ...target.helperSettings }, act);
}
