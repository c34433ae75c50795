/** `firsthop drill`. */
import { backupProblems, backupStatus } from "../../../agent/backups/status.ts";
import { roughly, size } from "../../../agent/text.ts";
import { walConfig } from "../../../stacks/backups/agent.ts";
import { connectHost } from "../../host/host.ts";
import { withLock } from "../../host/lock/lock.ts";
import { findRoot } from "../../project/app.ts";
import { contextFor, runningStackOf, synthesizeProject } from "../../project/project.ts";
import { report } from "../../terminal/report.ts";
import { printable, table } from "../../terminal/text.ts";
import { drillLog } from "../../wal/drill.ts";
import { readReport } from "../agent.ts";
import { titleOf } from "../manifest.ts";
import { choicesOf, type RestoreOptions } from "../restore/command.ts";
import { runDrill, type Trial } from "../restore/drill.ts";
import { newRestoreId } from "../restore/restore.ts";
import { Scratch, scratchMounts } from "../restore/scratch.ts";

import { type Choosing, listRemote, pick } from "./listing.ts";
import { deployedAccess } from "./open.ts";
import { withStream } from "./source.ts";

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
    withStream(host, lock, access, scratchMounts(environment, restoreId), async (opened) => {
      const { repository, holder, sourceOf } = opened;
      // What counts is the copy that a lost host leaves.
      const place = repository.hasRemote && !options.onHost ? "repository" : "host";
      const all = await (place === "host" ? repository.list(place) : listRemote(repository));
      const { backup, manifest } = await pick(host, repository, all ?? [], {});
      const log = walConfig(environment)
        ? await drillLog({ host, lock, opened }, place)
        : { trials: [], faults: [], notes: [] };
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
        const { trials, faults } = await runDrill(job);
        return {
          manifest,
          trials: [...log.trials, ...trials],
          faults: [...log.faults, ...faults],
          notes: [...log.notes, ...target.notes],
        };
      } finally {
        await target.close();
      }
    }),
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
