/** The commands that work on scheduled backups. */
import { readBackups } from "../../host/backups/records.ts";
import { connectHost, type Host, openHost, openHostQuietly } from "../../host/host.ts";
import { withLock } from "../../host/lock/lock.ts";
import { contextFor, findRoot, runningStackOf, synthesizeProject } from "../../project/project.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { printable, roughly, size, table } from "../../terminal/text.ts";
import { filesOf, titleOf } from "../manifest.ts";
import { agreeOnChoices, choicesOf, type RestoreOptions, restoreAndReport } from "../restore/command.ts";
import { runDrill, type Trial } from "../restore/drill.ts";
import { folderSource } from "../restore/folder-source.ts";
import { newRestoreId } from "../restore/restore.ts";
import { Scratch, scratchMounts } from "../restore/scratch.ts";
import { backupProblems, backupStatus } from "../status.ts";
import { settingsOf } from "../volumes/scope.ts";
import { backupsOf, type Choice, choose, parseChoice, type StoredBackup } from "./catalog.ts";
import { fetchBackup, withDownloadFolder } from "./fetch.ts";
import { deployedAccess, type Repository, withRepository } from "./open.ts";
import { PIPE_MOUNT, repositorySource } from "./source.ts";
import { backUpNow } from "./take.ts";

type Choosing = OutputOptions & { readonly of?: string; readonly before?: string };

export async function backUpToRepository(
  id: string,
  options: OutputOptions & { startOver?: boolean },
): Promise<void> {
  const { lastGood, warnings } = await backUpNow(await openHostQuietly(id), options.startOver);
  const { bytes = 0, uploadedBytes = 0, seconds = 0 } = lastGood ?? {};
  report(options, {
    data: { environment: id, ...lastGood, warnings },
    text: `Backed up ${id} to the repository: ${size(bytes)} in ${roughly(seconds * 1000)}, ${size(uploadedBytes)} uploaded.`,
  });
}

export async function list(id: string, options: Choosing): Promise<void> {
  const host = await openHost(id);
  const all = await withRepository(host, await deployedAccess(host), {}, (repository) => repository.list());
  const own = backupsOf(all ?? [], parseChoice(options).of ?? host.environment.name);
  const row = ({ startedAt, endedAt, bytes, series }: StoredBackup) => [
    startedAt,
    endedAt,
    size(bytes),
    series,
  ];
  report(options, {
    data: { environment: id, backups: typeof own === "string" ? [] : own },
    text:
      typeof own === "string"
        ? printable(own)
        : table([["STARTED", "ENDED", "SIZE", "SERIES"], ...own.map(row)]),
  });
}

async function find({ environment }: Host, repository: Repository, choice: Choice) {
  const backup = choose((await repository.list()) ?? [], environment.name, choice);
  return { backup, manifest: await repository.manifestOf(backup) };
}

export async function checkStored(id: string, options: Choosing): Promise<void> {
  const [choice, host] = [parseChoice(options), await openHost(id)];
  const access = await deployedAccess(host);
  await withLock(host.runtime.docker, host, "download", (lock) =>
    withRepository(host, access, { lockId: lock.id }, async (repository) => {
      const { backup, manifest } = await find(host, repository, choice);
      const faults: string[] = [];
      for (const [file, digest] of filesOf(manifest)) {
        console.error(`Checking ${file}`);
        await repository.copy(backup, file, digest).catch((error) => faults.push(reasonOf(error)));
      }
      const verdict = `The ${titleOf(manifest)} is ${faults.length > 0 ? "not " : ""}whole.`;
      report(options, {
        data: { ...manifest, faults },
        text: [verdict, ...faults].join("\n"),
        found: faults.length > 0,
      });
    }),
  );
}

export async function restoreStored(id: string, options: Choosing & RestoreOptions): Promise<void> {
  const [choice, host] = [parseChoice(options), await openHostQuietly(id)];
  const access = await deployedAccess(host);
  await withLock(host.runtime.docker, host, "download", (lock) =>
    withDownloadFolder(findRoot(), id, async (folder) => {
      const { backup, manifest, choices } = await withRepository(
        host,
        access,
        { lockId: lock.id },
        async (repository) => {
          const found = await find(host, repository, choice);
          const choices = await agreeOnChoices(host, found.manifest, options);
          const { scope } = choices;
          const files = filesOf(found.manifest, scope.parts, settingsOf(scope.volumes));
          await fetchBackup(repository, found, files, folder).catch((error) => {
            throw new Failure(
              `${repository.mask(reasonOf(error))}\nNothing was changed. --before picks an earlier backup.`,
            );
          });
          return { ...found, choices };
        },
      );
      // With some of the data, or another environment's, this host's backups would bury the ones that have all of it.
      const continues = backup.of === host.environment.name && options.only === undefined;
      await restoreAndReport(
        host,
        folderSource(folder, manifest),
        choices,
        options,
        continues ? backup.series : undefined,
      );
    }),
  );
}

export async function drill(
  id: string,
  options: RestoreOptions & { readonly ifSet?: boolean },
): Promise<void> {
  const project = await synthesizeProject(findRoot(), contextFor(id));
  const { environment } = runningStackOf(project, id);
  if (options.ifSet && !environment.backups)
    return report(options, {
      data: { environment: id, trials: [] },
      text: `${id} has no scheduled backups to try.`,
    });
  const host = await connectHost(environment, project.root);
  const access = await deployedAccess(host);
  const began = performance.now();
  const restoreId = newRestoreId();
  const mounts = [PIPE_MOUNT, ...scratchMounts(environment, restoreId)];
  const { manifest, trials, faults, notes } = await withLock(host.runtime.docker, host, "drill", (lock) =>
    withRepository(host, access, { lockId: lock.id, mounts }, async (repository) => {
      const { backup, manifest } = await find(host, repository, {});
      const source = await repositorySource(repository, backup, manifest);
      const target = new Scratch(restoreId, host, lock, await repository.helper.inspect());
      try {
        const job = { id: restoreId, host, lock, target, source, ...choicesOf(host, manifest, options) };
        return { manifest, notes: target.notes, ...(await runDrill(job)) };
      } finally {
        await target.close();
      }
    }),
  );
  const ms = performance.now() - began;
  const records = (await readBackups(host))?.records;
  const problems = [...faults, ...(records ? backupProblems(id, backupStatus(records)) : [])];
  const verdict = faults.length > 0 ? "would NOT restore" : `restores, and took ${roughly(ms)}`;
  const text = [
    `The ${titleOf(manifest)} ${verdict}.`,
    table([["FILE", "SIZE", "TOOK", "FOUND"], ...trials.map(rowOf)]),
    ...[...notes, ...problems].flatMap((each) => each.split("\n").map(printable)),
  ];
  report(options, {
    data: { environment: id, takenAt: manifest.takenAt, seconds: Math.round(ms / 1000), trials, problems },
    text: text.join("\n"),
    found: problems.length > 0,
  });
}

function rowOf({ file, bytes, seconds, found, fault }: Trial): string[] {
  const counts = Object.entries(found).map(
    ([what, count]) => `${count.toLocaleString("en")} ${count === 1 ? what.slice(0, -1) : what}`,
  );
  return [file, size(bytes), `${seconds} s`, fault ? "FAILED" : counts.join(", ")];
}
