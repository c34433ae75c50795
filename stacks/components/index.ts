/** The one list of what an environment runs. Code elsewhere asks what a part does, never what it is called. */

import { assetsKind } from "../assets/component.ts";
import { pausedOwners } from "../backups/agent.ts";
import { pausable } from "../backups/pause.ts";
import type { Environment } from "../description/environment.ts";
import { reportingKinds } from "../health/config.ts";
import { reportingVitals } from "../health/vitals.ts";
import { scheduleKind } from "../schedules/component.ts";
import { accessoryKind } from "./accessory.ts";
import { agentKind } from "./agent.ts";
import { appKind } from "./app.ts";
import type { Component, FileVolume, Kind } from "./component.ts";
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
  agentKind,
  assetsKind,
];

export function componentsOf(environment: Environment): Component[] {
  const owners = pausedOwners(environment);
  return KINDS.flatMap((kind) =>
    kind.describe(environment).map(({ id = kind.role, setting = id, replicas = 1, workload, ...rest }) => {
      const place = kind.place ?? (workload.mounts.some(isFileMount) ? "data" : undefined);
      const writes = ({ key }: FileVolume) =>
        workload.mounts.some(({ volume, readOnly }) => volume === key && !readOnly);
      // A backup gives way to the migration, and so never has to pause it.
      const owner = kind !== taskKind && owners.find(({ files }) => files.some(writes));
      const name = id.replace("_", "-");
      const watched = reportingKinds(environment).includes(kind)
        ? reportingVitals(workload, name, replicas)
        : workload;
      const run = owner ? pausable(watched, owner.name, owner.pauseSeconds) : watched;
      return { kind, id, name, setting, replicas, place, workload: run, ...rest };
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
