/** `firsthop restore --from-repository`. Where the data was lost, the write-ahead log brings Postgres past the backup. */

import { STATE } from "../../../agent/backups/state.ts";
import { roughly } from "../../../agent/text.ts";
import type { Replay } from "../../../agent/wal/pieces.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import { type Host, openHostQuietly } from "../../host/host.ts";
import { withLock } from "../../host/lock/lock.ts";
import { replayAfter } from "../../wal/choose.ts";
import { manifestAt, withReplay } from "../../wal/replay.ts";
import { awaitedRestore } from "../awaiting.ts";
import { type Manifest, parseOnly } from "../manifest.ts";
import { agreeOnChoices, type RestoreOptions, restoreAndReport } from "../restore/command.ts";
import type { Source } from "../restore/job.ts";
import type { Scope } from "../scope.ts";
import { parseChoice } from "./choose.ts";
import { type Choosing, listAll, pick } from "./listing.ts";
import { deployedAccess, type PlacedBackup, type Repository } from "./open.ts";
import { withStream } from "./source.ts";

export async function restoreStored(id: string, options: Choosing & RestoreOptions): Promise<void> {
  const [choice, host] = [parseChoice(options), await openHostQuietly(id)];
  const { name } = host.environment;
  const access = await deployedAccess(host);
  await withLock(host.runtime.docker, host, "download", (lock) =>
    withStream(host, lock, access, [], async (opened) => {
      const { repository } = opened;
      const all = await listAll(repository, options);
      const isOwn = (choice.of ?? name) === name;
      const newest = all.find(({ of }) => of === name);
      const replay =
        isOwn && !choice.before ? await replayOfLostData(host, repository, newest, options) : undefined;
      const stored = replay && !newest ? undefined : await pick(host, repository, all, choice);
      const backup = stored && opened.sourceOf(stored.backup, stored.manifest);
      // With some of the data, or another environment's, this host's backups would bury the ones that have all of it.
      const series =
        isOwn && options.only === undefined ? (stored?.backup ?? replay?.base)?.series : undefined;
      if (!replay) {
        const source = backup as Source;
        return restoreAndReport(host, source, await agreeOnChoices(host, source.manifest, options), options, {
          series,
        });
      }

      const fetch = { base: replay.base, logs: replay.logs, name };
      const manifest = manifestAt(id, replay.to, fetch, stored?.manifest);
      const choices = await agreeOnChoices(host, manifest, options);
      await withReplay({ host, lock, opened, fetch, manifest, backup }, ({ source, notes }) =>
        restoreAndReport(host, source, choices, options, {
          series,
          notes: [...ageNotes(manifest, choices.scope), ...notes],
        }),
      );
    }),
  );
}

/** On a host that has its data, the newest commit would only repeat whatever the operator wants undone. */
async function replayOfLostData(
  host: Host,
  repository: Repository,
  newest: PlacedBackup | undefined,
  { only, onHost }: Choosing & RestoreOptions,
): Promise<Replay | undefined> {
  const { name, postgres } = host.environment;
  if (typeof postgres !== "object" || parseOnly(only)?.parts.includes("postgres") === false) return undefined;
  const series = await execOrFail(repository.container, ["sh", "-c", `cat ${STATE.series} || :`]);
  const isNewHost = newest !== undefined && newest.series !== series.trim();
  if (!isNewHost && !(await awaitedRestore(host.runtime.docker, host.owner))) return undefined;
  const [local, remote] = await Promise.all([
    repository.listWal("host", name),
    onHost ? [] : repository.listWal("repository", name),
  ]);
  return replayAfter(newest, local, remote);
}

function ageNotes({ takenAt, replayedTo = "" }: Manifest, { parts, volumes }: Scope): string[] {
  const older = [
    parts.includes("valkey") && "Valkey, with its queues",
    volumes.length > 0 && "the volumes",
  ].filter(Boolean);
  if (older.length === 0) return [];
  const age = roughly(Date.parse(replayedTo) - Date.parse(takenAt));
  return [
    `Postgres has every commit up to ${replayedTo}. The rest (${older.join("; ")}) is ${age} older: a row may name a file or a job that is missing, and a job that ran in that time runs again.`,
  ];
}
