/** The commands that read scheduled backups. */

import { backupProblems, backupStatus } from "../../../agent/backups/status.ts";
import { roughly, size } from "../../../agent/text.ts";
import { connectHost, type Host, openHost, openHostQuietly } from "../../host/host.ts";
import { withLock } from "../../host/lock/lock.ts";
import { findRoot } from "../../project/app.ts";
import { contextFor, runningStackOf, synthesizeProject } from "../../project/project.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { printable, table } from "../../terminal/text.ts";
import { readReport } from "../agent.ts";
import { filesOf, titleOf } from "../manifest.ts";
import { agreeOnChoices, choicesOf, type RestoreOptions, restoreAndReport } from "../restore/command.ts";
import { runDrill, type Trial } from "../restore/drill.ts";
import { newRestoreId } from "../restore/restore.ts";
import { Scratch, scratchMounts } from "../restore/scratch.ts";
import { backupsOf, type Choice, choose, mergePlaces, parseChoice } from "./choose.ts";
import { deployedAccess, type PlacedBackup, type Repository, withRepository } from "./open.ts";
import { withStream } from "./source.ts";

type Choosing = OutputOptions & { readonly of?: string; readonly before?: string; readonly onHost?: boolean };

/** Newest first, from both places. */
async function listAll(repository: Repository, { onHost }: Choosing): Promise<PlacedBackup[]> {
  const [local = [], remote = []] = await Promise.all([
    repository.list("host"),
    onHost ? [] : listRemote(repository),
  ]);
  return mergePlaces(local, remote);
}

async function listRemote(repository: Repository): Promise<PlacedBackup[] | undefined> {
  if (!repository.hasRemote) return undefined;
  return repository.list("repository").catch((error) => {
    throw new Failure(`${reasonOf(error)}\n--on-host uses the backups that the host itself keeps.`);
  });
}

async function pick(
  { environment }: Host,
  repository: Repository,
  all: readonly PlacedBackup[],
  choice: Choice,
) {
  const backup = choose(all, environment.name, choice);
  return { backup, manifest: await repository.manifestOf(backup) };
}

export async function list(id: string, options: Choosing): Promise<void> {
  const host = await openHost(id);
  const all = await withRepository(host, await deployedAccess(host), {}, (repository) =>
    listAll(repository, options),
  );
  const own = backupsOf(all, parseChoice(options).of ?? host.environment.name);
  const row = ({ startedAt, endedAt, bytes, series, place }: PlacedBackup) => [
    startedAt,
    endedAt,
    size(bytes),
    series,
    place,
  ];
  report(options, {
    data: { environment: id, backups: typeof own === "string" ? [] : own },
    text:
      typeof own === "string"
        ? printable(own)
        : table([["STARTED", "ENDED", "SIZE", "SERIES", "READ FROM"], ...own.map(row)]),
  });
}

export async function checkStored(id: string, options: Choosing): Promise<void> {
  const [choice, host] = [parseChoice(options), await openHost(id)];
  const access = await deployedAccess(host);
  await withLock(host.runtime.docker, host, "download", (lock) =>
    withRepository(host, access, { lockId: lock.id }, async (repository) => {
      const { backup, manifest } = await pick(host, repository, await listAll(repository, options), choice);
      const faults: string[] = [];
      const check = async (name: string, read: () => Promise<void>) => {
        console.error(`Checking ${name}`);
        await read().catch((error) => faults.push(reasonOf(error)));
      };
      for (const [file, digest] of filesOf(manifest))
        await check(file, () => repository.copy(backup, file, digest));
      for (const [setting, { tree }] of Object.entries(manifest.volumes ?? {}))
        if (tree) await check(setting, () => repository.restoreTree(backup, setting));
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
    withStream(host, lock, access, [], async ({ repository, sourceOf }) => {
      const { backup, manifest } = await pick(host, repository, await listAll(repository, options), choice);
      const choices = await agreeOnChoices(host, manifest, options);
      // With some of the data, or another environment's, this host's backups would bury the ones that have all of it.
      const continues = backup.of === host.environment.name && options.only === undefined;
      await restoreAndReport(
        host,
        sourceOf(backup, manifest),
        choices,
        options,
        continues ? backup.series : undefined,
      );
    }),
  );
}

export async function drill(
  id: string,
  options: Choosing & RestoreOptions & { readonly ifSet?: boolean },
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
  const { manifest, trials, faults, notes } = await withLock(host.runtime.docker, host, "drill", (lock) =>
    withStream(
      host,
      lock,
      access,
      scratchMounts(environment, restoreId),
      async ({ repository, holder, sourceOf }) => {
        // What counts is the copy that a lost host leaves.
        const all = await (repository.hasRemote && !options.onHost
          ? listRemote(repository)
          : repository.list("host"));
        const { backup, manifest } = await pick(host, repository, all ?? [], {});
        const target = new Scratch(restoreId, host, lock, await holder.inspect());
        try {
          const job = {
            id: restoreId,
            host,
            lock,
            target,
            source: sourceOf(backup, manifest),
            ...choicesOf(host, manifest, options),
          };
          return { manifest, notes: target.notes, ...(await runDrill(job)) };
        } finally {
          await target.close();
        }
      },
    ),
  );
  const ms = performance.now() - began;
  const answer = await readReport(host);
  const problems = [
    ...faults,
    ...(answer?.report ? backupProblems(id, backupStatus(answer.report, answer.now)) : []),
  ];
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
