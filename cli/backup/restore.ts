/** Loads a backup beside the live data, and only then stops the app and swaps the two. */
import { join } from "node:path";
import { isRelease, isRouted } from "../../stacks/components/index.ts";
import { listContainers, roleOf, stopContainer } from "../host/engine/containers.ts";
import { waitUntilHealthy } from "../host/engine/health.ts";
import type { Host } from "../host/host.ts";
import { withLock } from "../host/lock/lock.ts";
import { secretsOf } from "../host/secrets.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import { masker } from "../terminal/mask.ts";
import { stageCertificates } from "./certificates.ts";
import { type Digest, FILES, type Manifest, type Part, volumeFile } from "./manifest.ts";
import { migrateLike } from "./migrate.ts";
import { stagePostgres } from "./postgres.ts";
import { type Staged, start } from "./staged.ts";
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
}

export interface Restored {
  /** Absent unless a database was restored. */
  readonly emptiedTables?: readonly string[];
  /** What is wrong with the app on the restored data. */
  readonly problems: string[];
}

const STAGE = { valkey: stageValkey, postgres: stagePostgres, certificates: stageCertificates };

export function restoreBackup(host: Host, restore: Restore): Promise<Restored> {
  return withLock(host.runtime.docker, host, "restore", async (lock) => {
    const discards: (() => Promise<void>)[] = [];
    const discard = () =>
      Promise.all(
        discards.map((each) => each().catch((error) => console.error(`Warning: ${reasonOf(error)}`))),
      );
    const staged: Staged[] = [];
    const context = { ...restore, host, lock, finallyRun: discards.push.bind(discards) };
    const loads = restore.volumes.map((volume) => {
      const digest = restore.manifest.volumes?.[volume.setting] as Digest;
      return { volume, source: { ...digest, path: join(restore.folder, volumeFile(volume.setting)) } };
    });
    try {
      await checkDeployed(host, restore.volumes);
      await checkRoom(host, lock, loads);
      for (const part of restore.parts) {
        const source = { ...restore.manifest.parts[part], path: join(restore.folder, FILES[part]) };
        staged.push(await STAGE[part]({ ...context, source } as never));
      }
      for (const { volume, source } of loads) staged.push(await stageVolume(context, volume, source));
    } catch (error) {
      await discard();
      throw new Failure(`${reasonOf(error)}\nThe live data is untouched.`);
    }
    const emptiedTables = staged.find(({ emptied }) => emptied)?.emptied;

    const release = await listContainers(host.docker, host.environment, isRelease);
    const app = release.map(({ Id }) => host.docker.getContainer(Id));
    const newest = app[release.findIndex((each) => isRouted(roleOf(each)))];
    const servers = [
      ...new Map(staged.flatMap(({ server }) => (server ? [[server.container.id, server]] : []))).values(),
    ];
    const speakers = [...(newest ? [newest] : []), ...servers.map(({ container }) => container)];
    const mask = masker(
      (await Promise.all(speakers.map((each) => secretsOf(each, host.environment)))).flat(),
    );
    const stopServers = () => Promise.all(servers.map(({ container }) => stopContainer(container)));

    console.error("Stopping the app. If this is cut short, run the same restore again.");
    const begun: Staged[] = [];
    const problems: string[] = [];
    let failure: string | undefined;
    try {
      await Promise.all(app.map(stopContainer));
      await stopServers();
      for (const part of staged) {
        begun.unshift(part);
        await part.swap();
      }
      const [fault] = await startAll(servers);
      if (fault) throw new Failure(fault);
      if (newest && (emptiedTables || staged.some(({ isMigrated }) => isMigrated)))
        await migrateLike(newest, host, lock.id);
    } catch (error) {
      failure = mask(reasonOf(error));
      await swapBack(begun, failure, stopServers);
      problems.push(...(await startAll(servers)).map(mask));
    }

    console.error("Starting the app");
    const startTimeoutMs = host.environment.app.startTimeout;
    problems.push(...(await startAll(app.map((container) => ({ container, startTimeoutMs })))).map(mask));
    await discard();
    if (failure)
      throw new Failure([failure, "The data is back as it was before the restore.", ...problems].join("\n"));
    return { emptiedTables, problems };
  });
}

/** Returns what is wrong with those that do not become healthy. */
async function startAll(all: readonly NonNullable<Staged["server"]>[]): Promise<string[]> {
  const outcomes = await Promise.allSettled(
    all.map(({ container, startTimeoutMs }) =>
      start(container).then(() => waitUntilHealthy(container, startTimeoutMs)),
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
