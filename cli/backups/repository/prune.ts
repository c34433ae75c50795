/** `firsthop prune`: removes old backups from this machine, for a host whose own key may only add. */

import { backupsIn } from "../../../agent/backups/catalog.ts";
import { forget, openRemote, runWhenUnlocked, snapshotsOf } from "../../../agent/backups/remote.ts";
import { readable } from "../../../agent/backups/restic.ts";
import { unwantedSnapshots } from "../../../agent/backups/retention.ts";
import { masker } from "../../../agent/mask.ts";
import { unwantedPieces } from "../../../agent/wal/pieces.ts";
import { RemotePieces } from "../../../agent/wal/remote.ts";
import { repositoryVariables } from "../../../stacks/components/variables.ts";
import { findRoot } from "../../project/app.ts";
import { contextFor, runningStackOf, synthesizeProject } from "../../project/project.ts";
import { loadSecrets, secretReader } from "../../secrets/read.ts";
import { confirm } from "../../terminal/confirm.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";

/** A lock that the host could not remove counts as live for 30 minutes. */
const LOCK_WAIT = "31m";

export async function prune(id: string, options: OutputOptions & { readonly yes?: boolean }): Promise<void> {
  const project = await synthesizeProject(findRoot(), contextFor(id));
  const { environment } = runningStackOf(project, id);
  const { backups, name } = environment;
  if (!backups?.repository) throw new Failure(`${id} has no backups.repository to prune.`);
  loadSecrets(project.root, environment);
  // restic's own variables, where they are set here, win over the host's key in the secrets file.
  const described = repositoryVariables(backups, String, secretReader(project.root, environment));
  for (const [variable, value] of Object.entries(described)) process.env[variable] ||= value;
  process.env.RESTIC_REPOSITORY = backups.repository;
  const mask = masker([...backups.secrets, "RESTIC_PASSWORD"].map((variable) => process.env[variable] ?? ""));

  try {
    const remote = await openRemote();
    const { restic, listing } = remote;
    if (!listing) throw new Failure(`There is no repository at ${backups.repository} yet.`);
    const own = snapshotsOf(readable(restic, listing), name);
    const series = [...Map.groupBy(own, ({ hostname }) => hostname).values()];
    const unwanted = series.flatMap((snapshots) => unwantedSnapshots(snapshots, backups.keep));
    const kept = backupsIn(own.filter((each) => !unwanted.includes(each.id)));
    const removed = backupsIn(own).length - kept.length;
    await confirm(
      `This deletes ${removed} backups of ${name} and the write-ahead log that is past its time. It keeps ${kept.length} backups, the oldest from ${kept.at(-1)?.startedAt}. Go on?`,
      options,
    );
    if (unwanted.length > 0 && !(await forget(restic, unwanted, LOCK_WAIT)))
      throw new Failure(
        `This key cannot delete either. Set ${backups.secrets.join(" and ")} to one that can.`,
      );
    await runWhenUnlocked(restic, ["prune"], LOCK_WAIT, {});
    const wal = await RemotePieces.beside(remote, name);
    const pieces = (await wal.list(undefined, true)) ?? [];
    await wal.remove(
      backups.pointInTime ? unwantedPieces(pieces, Date.now() - backups.pointInTime) : pieces,
      LOCK_WAIT,
    );
    report(options, {
      data: { environment: id, removed, kept: kept.length },
      text: `Deleted ${removed} backups of ${name}, and kept ${kept.length}.`,
    });
  } catch (error) {
    const isMissing = (error as NodeJS.ErrnoException).code === "ENOENT";
    throw new Failure(
      isMissing ? "This machine has no restic. Install it: https://restic.net" : mask(reasonOf(error)),
    );
  }
}
