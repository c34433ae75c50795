import type { Host } from "../host/host.ts";
import type { Lock } from "../host/lock/lock.ts";
import type { Entry, Part } from "./manifest.ts";
import type { Source } from "./transfer.ts";

/** What each part is given to load itself with. */
export interface Staging<Name extends Part> {
  readonly host: Host;
  readonly lock: Lock;
  readonly source: Source & Entry<Name>;
  readonly emptyTables: readonly string[];
  readonly dropKeys: readonly string[];
  /** Names what removes the copy that is not live, however the restore ends. */
  finallyRun(discard: () => Promise<void>): void;
}

/** A part of a backup that has been loaded beside the live data, which it has not touched. */
export interface Staged {
  /** Puts it in place, keeping what was there. The app is stopped by then. */
  swap(): Promise<void>;
  /** Undoes a swap, whether that finished or not. */
  swapBack(): Promise<void>;
  /** For a database, which the migration then brings up to date: the tables that were emptied. */
  readonly emptied?: readonly string[];
}
