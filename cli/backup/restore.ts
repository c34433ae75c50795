/** Loads a backup beside the live data, and only then stops the app and swaps the two. */
import { join } from "node:path";
import { FILES, type Part, volumeFile } from "../../stacks/backups/format.ts";
import { STATE } from "../../stacks/backups/state.ts";
import { isForeign, isRelease, isRouted } from "../../stacks/components/index.ts";
import { secretVariableNames } from "../../stacks/components/variables.ts";
import { type OnState, whileBackupsWait } from "../host/backups/hold.ts";
import { listContainers } from "../host/engine/containers.ts";
import { waitUntilRouted } from "../host/engine/routed.ts";
import type { Host } from "../host/host.ts";
import { type Lock, withLock } from "../host/lock/lock.ts";
import type { Blueprint } from "../host/runtimes/runtime.ts";
import { secretsOf } from "../host/secrets.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import { masker } from "../terminal/mask.ts";
import { stageCertificates } from "./certificates.ts";
import type { Digest, Manifest } from "./manifest.ts";
import { migrateLike } from "./migrate.ts";
import { stagePostgres } from "./postgres.ts";
import type { Staged, Staging, Startable } from "./staged.ts";
import { stageValkey } from "./valkey.ts";
import { checkDeployed } from "./volumes/helpers.ts";
import type { Volume } from "./volumes/scope.ts";
import { checkRoom, stageVolume } from "./volumes/stage.ts";

export interface Restore {
  readonly folder: string;
  readonly manifest: Manifest;
  readonly parts: readonly Part[];
  readonly volumes: readonly Volume[];
  readonly emptyTables: readonly string[];
  readonly dropKeys: readonly string[];
  /** The line of scheduled backups that this host continues once it has their data. */
  readonly series?: string | undefined;
}

export interface Restored {
  /** Absent unless a database was restored. */
  readonly emptiedTables?: readonly string[];
  /** What is wrong with the app on the restored data. */
  readonly problems: string[];
}

const STAGE = { valkey: stageValkey, postgres: stagePostgres, certificates: stageCertificates };

/** Prints something if an earlier restore was cut short. */
const MARK_BEGUN = `ls ${STATE.restoring} 2>/dev/null; touch ${STATE.restoring} && sync ${STATE.restoring}`;
const MARK_ENDED = `[ -z "$1" ] || { echo "$1" >${STATE.series}.draft && mv ${STATE.series}.draft ${STATE.series}; } && rm -f ${STATE.restoring}`;

export function restoreBackup(host: Host, restore: Restore): Promise<Restored> {
  const { docker } = host.runtime;
  return withLock(docker, host, "restore", (lock) =>
    whileBackupsWait(docker, { ...host, lockId: lock.id }, async (onState) => {
      const discards: (() => Promise<void>)[] = [];
      const discard = () =>
        Promise.all(
          discards.map((each) => each().catch((error) => console.error(`Warning: ${reasonOf(error)}`))),
        );
      const staged = await stageAll(host, lock, restore, discards.push.bind(discards)).catch(
        async (error) => {
          await discard();
          throw new Failure(`${reasonOf(error)}\nThe live data is untouched.`);
        },
      );
      const { failure, problems } = await swapAll(host, lock, staged, onState, restore.series);
      await discard();
      if (failure)
        throw new Failure(
          [failure, "The data is back as it was before the restore.", ...problems].join("\n"),
        );
      return { emptiedTables: staged.find(({ emptied }) => emptied)?.emptied, problems };
    }),
  );
}

async function stageAll(host: Host, lock: Lock, restore: Restore, finallyRun: Staging<never>["finallyRun"]) {
  const staged: Staged[] = [];
  const context = { ...restore, host, lock, finallyRun };
  const loads = restore.volumes.map((volume) => {
    const digest = restore.manifest.volumes?.[volume.setting] as Digest;
    return { volume, source: { ...digest, path: join(restore.folder, volumeFile(volume.setting)) } };
  });
  await checkDeployed(host, restore.volumes);
  await checkRoom(host, lock, loads);
  for (const part of restore.parts) {
    const source = { ...restore.manifest.parts[part], path: join(restore.folder, FILES[part]) };
    staged.push(await STAGE[part]({ ...context, source } as never));
  }
  for (const { volume, source } of loads) staged.push(await stageVolume(context, volume, source));
  return staged;
}

/** With a `failure`, the earlier data is back. */
async function swapAll(host: Host, lock: Lock, staged: readonly Staged[], onState: OnState, series = "") {
  const { environment, runtime } = host;
  const release = (await runtime.units()).filter(({ role }) => isRelease(role));
  const app = release.map(({ name }) => ({ name, startTimeoutMs: environment.app.startTimeout }));
  const routed = release.find(({ role }) => isRouted(role));
  const newest = routed && (await runtime.blueprint(routed.name));
  const servers = [
    ...new Map(staged.flatMap(({ server }) => (server ? [[server.name, server]] : []))).values(),
  ];
  const mask = await maskerFor(host, newest);
  const stopAll = (all: readonly Startable[]) => Promise.all(all.map(({ name }) => runtime.halt(name)));

  const wasCutShort = await onState(MARK_BEGUN);
  console.error("Stopping the app. If this is cut short, run the same restore again.");
  const begun: Staged[] = [];
  const problems: string[] = [];
  let failure: string | undefined;
  try {
    await stopAll(app);
    await stopAll(servers);
    for (const part of staged) {
      begun.unshift(part);
      await part.swap();
    }
    const [fault] = await startAll(host, servers);
    if (fault) throw new Failure(fault);
    if (newest && staged.some(({ emptied, isMigrated }) => emptied || isMigrated))
      await migrateLike(newest, host, lock.id);
  } catch (error) {
    failure = mask(reasonOf(error));
    await swapBack(begun, failure, () => stopAll(servers));
    problems.push(...(await startAll(host, servers)));
  }

  console.error("Starting the app");
  problems.push(...(await startAll(host, app)));
  if (!(failure && wasCutShort)) await onState(MARK_ENDED, failure ? "" : series);
  // The data is settled, so an edge that cannot be asked is no reason to fail.
  if (problems.length === 0)
    await runtime
      .edgeEngines()
      .then((engines) => waitUntilRouted(engines, host.owner))
      .catch(() => {});
  return { failure, problems: problems.map(mask) };
}

/** For the logs of what does not start. */
async function maskerFor({ docker, environment }: Host, app: Blueprint | undefined) {
  const speakers = await listContainers(docker, environment, (role) => isRouted(role) || isForeign(role));
  const given = await Promise.all(speakers.map(({ Id }) => secretsOf(docker.getContainer(Id), environment)));
  return masker([
    ...given.flat(),
    ...secretVariableNames(environment).flatMap((name) => app?.env[name] ?? []),
  ]);
}

/** Returns what is wrong with those that do not become healthy. */
async function startAll({ runtime }: Host, all: readonly Startable[]): Promise<string[]> {
  const outcomes = await Promise.allSettled(
    all.map(({ name, startTimeoutMs }) =>
      runtime.resume(name).then(() => runtime.waitForRelease(name, startTimeoutMs, {})),
    ),
  );
  return outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [reasonOf(outcome.reason)] : []));
}

/** If even this fails, the app stays stopped: it must not serve half of a restore. */
async function swapBack(
  begun: readonly Staged[],
  failure: string,
  stopServers: () => Promise<unknown>,
): Promise<void> {
  try {
    await stopServers();
    for (const part of begun) await part.swapBack();
  } catch (error) {
    throw new Failure(
      `${failure}\nThe earlier data could not be put back (${reasonOf(error)}), so the app stays stopped. Run the restore again.`,
    );
  }
}
