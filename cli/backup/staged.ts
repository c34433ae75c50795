import type Docker from "dockerode";
import type { Part } from "../../stacks/backups/format.ts";
import { listContainers, nameOf } from "../host/engine/containers.ts";
import type { Host } from "../host/host.ts";
import { unitCalled } from "../host/locate.ts";
import type { Lock } from "../host/lock/lock.ts";
import { Failure } from "../terminal/failure.ts";
import { type Entry, kindHolding } from "./manifest.ts";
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
  readonly server?: Startable;
}

/** A unit by its name. */
export interface Startable {
  readonly name: string;
  readonly startTimeoutMs: number;
}

function notDeployed({ environment: { id } }: Host, part: Part): Failure {
  return new Failure(
    `${id} has no ${kindHolding(part).role} container on this engine. Run "firsthop deploy ${id}" first.`,
  );
}

/** The name of what holds a part, running or not. */
export async function unitHolding(host: Host, part: Part): Promise<string> {
  const unit = await unitCalled(host, kindHolding(part).role);
  if (!unit) throw notDeployed(host, part);
  return unit.name;
}

/** The running container that holds a part. */
export async function holderOf(host: Host, part: Part): Promise<Docker.Container> {
  const { role } = kindHolding(part);
  const [found] = await listContainers(host.docker, host.environment, (other) => other === role);
  if (!found) throw notDeployed(host, part);
  if (found.State !== "running")
    throw new Failure(
      `${nameOf(found)} is ${found.State}. Get it running, or leave ${part} out with --only.`,
    );
  return host.docker.getContainer(found.Id);
}
