/** The one list of what an environment runs. Code elsewhere asks what a part does, never what it is called. */
import type { Environment } from "../description/environment.ts";
import { scheduleKind } from "../schedules/component.ts";
import { accessoryKind } from "./accessory.ts";
import { appKind } from "./app.ts";
import { backupKind } from "./backup.ts";
import type { Component, FileVolume, Kind } from "./component.ts";
import { dumpKind } from "./dump.ts";
import { edgeKind } from "./edge.ts";
import { isFileMount } from "./files.ts";
import { postgresKind } from "./postgres.ts";
import { taskKind } from "./task.ts";
import { toolsKind } from "./tools.ts";
import { valkeyKind } from "./valkey.ts";
import { workerKind } from "./worker.ts";

/** Deploys are triggered by lists in this order, so a new kind goes last. */
export const KINDS = [
  edgeKind,
  taskKind,
  appKind,
  workerKind,
  valkeyKind,
  postgresKind,
  toolsKind,
  accessoryKind,
  scheduleKind,
  backupKind,
  dumpKind,
];

export function componentsOf(environment: Environment): Component[] {
  return KINDS.flatMap((kind) =>
    kind.describe(environment).map(({ id = kind.role, setting = id, replicas = 1, ...rest }) => {
      const place = kind.place ?? (rest.workload.mounts.some(isFileMount) ? "data" : undefined);
      return { kind, id, name: id.replace("_", "-"), setting, replicas, place, ...rest };
    }),
  );
}

export function fileVolumesOf(environment: Environment): (FileVolume & { readonly holder: Component })[] {
  return componentsOf(environment).flatMap(
    (holder) => holder.files?.map((each) => ({ ...each, holder })) ?? [],
  );
}

/** The host's ports that it takes. */
export function portsOf(environment: Environment): number[] {
  const published = componentsOf(environment).flatMap(({ workload }) => workload.ports ?? []);
  return [...new Set(published.map(({ external }) => external))];
}

/** For what is found on a host, which has only its label to go by. */
export function kindOf(role: string | undefined): Kind | undefined {
  return KINDS.find((kind) => kind.role === role);
}

export type Trait = (role: string | undefined) => boolean;

export const isServer: Trait = (role) => kindOf(role)?.lifecycle === "server";
export const isRelease: Trait = (role) => kindOf(role)?.lifecycle === "release";
export const isTask: Trait = (role) => kindOf(role) === taskKind;
export const isEdge: Trait = (role) => kindOf(role)?.traffic === "first-hop";
export const isRouted: Trait = (role) => kindOf(role)?.traffic === "routed";
export const hasData: Trait = (role) => kindOf(role)?.data !== undefined;
export const isForeign: Trait = (role) => kindOf(role)?.isForeign === true;
export const isHelper: Trait = (role) => kindOf(role)?.isHelper === true;
