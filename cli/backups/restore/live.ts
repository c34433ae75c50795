/** Stops and starts the environment's own containers or services around a restore. */

import { masker } from "../../../agent/mask.ts";
import { isForeign, isRelease, isRouted } from "../../../stacks/components/index.ts";
import { secretVariableNames } from "../../../stacks/components/variables.ts";
import { listContainers } from "../../host/engine/containers.ts";
import { waitUntilRouted } from "../../host/engine/routed.ts";
import type { Host } from "../../host/host.ts";
import type { Lock } from "../../host/lock/lock.ts";
import { secretsOf } from "../../host/secrets.ts";
import { migrate } from "../../migrations/migrate.ts";
import { stopFinishingJobs } from "../../schedules/finish.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { log } from "../../terminal/log.ts";
import type { Target } from "./job.ts";
import { migrationLike, ON_RESTORED_DATA } from "./migrate.ts";
import type { Server } from "./records.ts";
import { servingUnit } from "./swap.ts";

export function liveTarget(host: Host, lock: Lock): Target {
  return {
    volume: (name) => name,
    helperSettings: {},
    async start(servers) {
      const [fault] = await startServers(host, servers);
      if (fault) throw new Failure(fault);
    },
    async migrate(app) {
      const migration = migrationLike(app, host.environment);
      const occasion = { ...host, lockId: lock.id, consequence: ON_RESTORED_DATA, say: console.error };
      if (migration) await migrate(host, migration, occasion);
    },
  };
}

/** The replicas, workers and schedules. */
export async function releaseUnits({ runtime }: Host): Promise<string[]> {
  return (await runtime.units()).filter(({ role }) => isRelease(role)).map(({ name }) => name);
}

/** Stores first. */
export const inStartOrder = (servers: readonly Server[]) => [
  servers.filter(({ isStore }) => isStore),
  servers.filter(({ isStore }) => !isStore),
];

export async function stopAppAndServers(host: Host, servers: readonly Server[]): Promise<void> {
  const groups = inStartOrder(servers).map((group) => group.map(({ unit }) => unit));
  await stopFinishingJobs(host.runtime.docker, host.owner);
  for (const units of [...groups, await releaseUnits(host)].reverse())
    await Promise.all(units.map((unit) => host.runtime.halt(unit)));
}

/** Returns what is wrong with those that do not become healthy. */
export async function startServers({ runtime }: Host, servers: readonly Server[]): Promise<string[]> {
  const faults = [];
  for (const group of inStartOrder(servers)) {
    const started = group.map(async ({ unit, startTimeoutMs }) => {
      await runtime.resume(unit);
      await runtime.waitForRelease(unit, startTimeoutMs, {});
    });
    faults.push(...(await faultsOf(started)));
  }
  return faults;
}

/** Returns what is wrong with those that do not become healthy. `onStarted` is called before the wait for that. */
export async function startApp(
  host: Host,
  units: readonly string[],
  onStarted: () => Promise<void>,
): Promise<string[]> {
  const { runtime, environment } = host;
  log("Starting the app");
  const faults = await faultsOf(units.map((unit) => runtime.resume(unit)));
  await onStarted();
  faults.push(
    ...(await faultsOf(
      units.map((unit) => runtime.waitForRelease(unit, environment.app?.startTimeout ?? 0, {})),
    )),
  );
  // The data is settled, so an edge that cannot be asked is no reason to fail.
  if (faults.length === 0 && units.length > 0)
    await runtime
      .edgeEngines()
      .then((engines) => waitUntilRouted(engines, host.owner))
      .catch(() => {});
  return faults;
}

async function faultsOf(work: readonly Promise<unknown>[]): Promise<string[]> {
  const outcomes = await Promise.allSettled(work);
  return outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [reasonOf(outcome.reason)] : []));
}

/** Hides the secrets that the logs of a failed start or migration may hold. */
export async function logMasker(host: Host): Promise<(text: string) => string> {
  const { docker, environment, runtime } = host;
  const containers = await listContainers(docker, environment, (role) => isRouted(role) || isForeign(role));
  const given = await Promise.all(
    containers.map(({ Id }) => secretsOf(docker.getContainer(Id), environment)),
  );
  const unit = await servingUnit(host);
  const env = unit ? (await runtime.blueprint(unit)).env : {};
  return masker([...given.flat(), ...secretVariableNames(environment).flatMap((name) => env[name] ?? [])]);
}
