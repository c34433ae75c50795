import type Docker from "dockerode";
import { unlessStatus } from "../host/engine/connect.ts";
import { listContainers, nameOf } from "../host/engine/containers.ts";
import type { Host } from "../host/host.ts";
import type { Lock } from "../host/lock/lock.ts";
import { Failure } from "../terminal/failure.ts";
import { type Entry, kindHolding, type Part } from "./manifest.ts";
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
  /** For the app's files, which may hold a database too. */
  readonly isMigrated?: boolean;
  /** Is kept stopped until every part has been swapped, since it may use the others too. */
  readonly server?: { readonly container: Docker.Container; readonly startTimeoutMs: number };
}

/** The container that holds a part. */
export async function holderOf(
  { docker, environment }: Host,
  part: Part,
  { mayBeDown = false } = {},
): Promise<Docker.Container> {
  const { role } = kindHolding(part);
  const [found] = await listContainers(docker, environment, (other) => other === role);
  if (!found)
    throw new Failure(
      `${environment.id} has no ${role} container on this engine. Run "firsthop deploy ${environment.id}" first.`,
    );
  if (found.State !== "running" && !mayBeDown)
    throw new Failure(
      `${nameOf(found)} is ${found.State}. Get it running, or leave ${part} out with --only.`,
    );
  return docker.getContainer(found.Id);
}

export const start = (container: Docker.Container) => container.start().catch(unlessStatus(304));
