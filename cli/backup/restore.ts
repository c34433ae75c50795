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
import { FILES, type Manifest, type Part } from "./manifest.ts";
import { migrateLike } from "./migrate.ts";
import { stagePostgres } from "./postgres.ts";
import { type Staged, start } from "./staged.ts";
import { stageValkey } from "./valkey.ts";

export interface Restore {
  readonly folder: string;
  readonly manifest: Manifest;
  readonly parts: readonly Part[];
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
    try {
      for (const part of restore.parts) {
        const source = { ...restore.manifest.parts[part], path: join(restore.folder, FILES[part]) };
        const staging = { ...restore, host, lock, source, finallyRun: discards.push.bind(discards) };
        staged.push(await STAGE[part](staging as never));
      }
    } catch (error) {
      await discard();
      throw new Failure(`${reasonOf(error)}\nThe live data is untouched.`);
    }
    const emptiedTables = staged.find(({ emptied }) => emptied)?.emptied;

    const release = await listContainers(host.docker, host.environment, isRelease);
    const app = release.map(({ Id }) => host.docker.getContainer(Id));
    const newest = app[release.findIndex((each) => isRouted(roleOf(each)))];
    const mask = masker(newest ? await secretsOf(newest, host.environment) : []);

    console.error("Stopping the app. If this is cut short, run the same restore again.");
    const begun: Staged[] = [];
    let failure: string | undefined;
    try {
      await Promise.all(app.map(stopContainer));
      for (const part of staged) {
        begun.unshift(part);
        await part.swap();
      }
      if (newest && emptiedTables) await migrateLike(newest, host, lock.id);
    } catch (error) {
      failure = mask(reasonOf(error));
      await swapBack(begun, failure);
    }

    console.error("Starting the app");
    const outcomes = await Promise.allSettled(
      app.map((container) =>
        start(container).then(() => waitUntilHealthy(container, host.environment.app.startTimeout)),
      ),
    );
    const problems = outcomes.flatMap((outcome) =>
      outcome.status === "rejected" ? [mask(reasonOf(outcome.reason))] : [],
    );
    await discard();
    if (failure)
      throw new Failure([failure, "The data is back as it was before the restore.", ...problems].join("\n"));
    return { emptiedTables, problems };
  });
}

/** If even this fails, the app stays stopped: it must not serve half of a restore. */
async function swapBack(begun: readonly Staged[], failure: string): Promise<void> {
  try {
    for (const part of begun) await part.swapBack();
  } catch (error) {
    throw new Failure(
      `${failure}\nThe earlier data could not be put back (${reasonOf(error)}), so the app stays stopped. Run the restore again.`,
    );
  }
}
