/** Loads a backup beside the live data, and only then stops the app and swaps the two. */
import { join } from "node:path";
import { listContainers } from "../host/engine/containers.ts";
import { waitUntilHealthy } from "../host/engine/health.ts";
import type { Host } from "../host/host.ts";
import { type Lock, withLock } from "../host/lock/lock.ts";
import { secretsOf } from "../host/secrets.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import { masker } from "../terminal/mask.ts";
import { discardCertificates, stageCertificates } from "./certificates.ts";
import { removeHelper, startHelper } from "./helper.ts";
import { type Entry, FILES, type Manifest, type Part } from "./manifest.ts";
import { migrateLike } from "./migrate.ts";
import { discardPostgres, stagePostgres } from "./postgres.ts";
import { say } from "./progress.ts";
import { holderOf, start, stop } from "./running.ts";
import { SESSION_KEYS } from "./sessions.ts";
import type { Staged } from "./staged.ts";
import { discardValkey, stageValkey } from "./valkey.ts";

export interface Restore {
  readonly folder: string;
  readonly manifest: Manifest;
  readonly parts: readonly Part[];
  readonly emptyTables: readonly string[];
  readonly dropKeys: readonly string[];
}

export interface Restored {
  readonly emptiedTables: string[];
  /** What is wrong with the app on the restored data. */
  readonly problems: string[];
}

export function restoreBackup(host: Host, restore: Restore): Promise<Restored> {
  const context = { owner: host.environment, toolsImage: host.environment.toolsImage };
  return withLock(host.runtime.docker, context, "restore", async (lock) => {
    const discards: (() => Promise<void>)[] = [];
    const discard = () =>
      Promise.all(discards.map((each) => each().catch((error) => say(`Warning: ${reasonOf(error)}`))));
    const { staged, emptiedTables } = await stage(host, restore, lock, discards).catch(async (error) => {
      await discard();
      throw new Failure(`${reasonOf(error)}\nThe live data is untouched.`);
    });

    const containersOf = async (role: string) =>
      (await listContainers(host.docker, host.environment, role)).map(({ Id }) =>
        host.docker.getContainer(Id),
      );
    const replicas = await containersOf("app");
    const app = [...replicas, ...(await containersOf("worker"))];
    const [newest] = replicas;
    const mask = masker(newest ? await secretsOf(newest, host.environment) : []);

    say("Stopping the app. If this is cut short, run the same restore again.");
    const begun: Staged[] = [];
    let failure: string | undefined;
    try {
      await Promise.all(app.map(stop));
      for (const part of staged) {
        begun.unshift(part);
        await part.swap();
      }
      if (newest && restore.parts.includes("postgres")) await migrateLike(newest, host, lock.id);
    } catch (error) {
      failure = mask(reasonOf(error));
      await swapBack(begun, failure);
    }

    say("Starting the app");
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

async function stage(host: Host, restore: Restore, lock: Lock, discards: (() => Promise<void>)[]) {
  const source = <Name extends Part>(part: Name) => ({
    ...(restore.manifest.parts[part] as Entry<Name>),
    path: join(restore.folder, FILES[part]),
  });
  const staged: Staged[] = [];
  const emptiedTables: string[] = [];
  const { valkey } = host.environment;
  if (restore.parts.includes("valkey") && valkey !== "external") {
    const server = await holderOf(host, "valkey", { mayBeDown: true });
    const settings = { ...valkey, dropKeys: [SESSION_KEYS, ...restore.dropKeys] };
    const helper = await startHelper(host, server, lock.id);
    discards.push(() => discardValkey(helper).finally(() => removeHelper(helper)));
    staged.push(await stageValkey({ server, helper }, source("valkey"), settings));
  }
  if (restore.parts.includes("postgres")) {
    const server = lock.tether(await holderOf(host, "postgres"));
    discards.push(() => discardPostgres(server));
    const database = await stagePostgres(server, source("postgres"), restore.emptyTables);
    staged.push(database);
    emptiedTables.push(...database.emptied);
  }
  if (restore.parts.includes("certificates")) {
    const edge = lock.tether(await holderOf(host, "certificates"));
    discards.push(() => discardCertificates(edge));
    staged.push(await stageCertificates(edge, source("certificates")));
  }
  return { staged, emptiedTables };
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
