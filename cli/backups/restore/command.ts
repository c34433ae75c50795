/** What `firsthop restore` asks and says, wherever its backup comes from. */

import { type Host, openHostQuietly } from "../../host/host.ts";
import { confirm } from "../../terminal/confirm.ts";
import { Failure } from "../../terminal/failure.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { printable } from "../../terminal/text.ts";
import { awaitedRestore } from "../awaiting.ts";
import { checkBackup, damaged } from "../folder.ts";
import { type Manifest, parseOnly, titleOf } from "../manifest.ts";
import { restoreScope, type Scope } from "../scope.ts";
import { folderSource } from "./folder-source.ts";
import type { Choices, Source } from "./job.ts";
import { isUnfinished, readRecords, wayOnOrBack } from "./records.ts";
import {
  chooseRecord,
  discard,
  refuseUpgrade,
  restore,
  slotsOf,
  startWithoutRestore,
  undo,
} from "./restore.ts";

export interface RestoreOptions extends OutputOptions {
  readonly yes?: boolean;
  readonly only?: string;
  readonly emptyTable?: string[];
  readonly dropKeys?: string[];
  readonly withJobs?: boolean;
}

const namesIn = ({ parts, volumes }: Scope) => [...parts, ...volumes.map(({ setting }) => setting)];
export const asLines = (texts: readonly string[]) =>
  texts
    .flatMap((text) => text.split("\n"))
    .map(printable)
    .join("\n");

export async function restoreFolder(id: string, folder: string, options: RestoreOptions): Promise<void> {
  const { manifest, faults } = await checkBackup(folder);
  if (!manifest) throw new Failure(`${damaged(folder, faults)} Nothing was changed. Use another backup.`);
  const host = await openHostQuietly(id);
  await restoreAndReport(
    host,
    folderSource(folder, manifest),
    await agreeOnChoices(host, manifest, options),
    options,
  );
}

export function choicesOf({ environment }: Host, manifest: Manifest, options: RestoreOptions): Choices {
  const { only, emptyTable = [], dropKeys = [], withJobs = false } = options;
  const scope = restoreScope(environment, manifest, parseOnly(only), withJobs);
  return { scope, emptyTables: emptyTable, dropKeys, withJobs };
}

export async function agreeOnChoices(
  host: Host,
  manifest: Manifest,
  options: RestoreOptions,
): Promise<Choices> {
  const choices = choicesOf(host, manifest, options);
  await confirm(
    `This stops the app and replaces ${namesIn(choices.scope).join(", ")} of ${host.environment.id} with the ${titleOf(manifest)}. What it replaces is kept for a week. Go on?`,
    options,
  );
  return choices;
}

export async function restoreAndReport(
  host: Host,
  source: Source,
  choices: Choices,
  options: OutputOptions,
  {
    series,
    notes: more = [],
  }: { readonly series?: string | undefined; readonly notes?: readonly string[] } = {},
): Promise<void> {
  const { id } = host.environment;
  const { loaded, problems } = await restore(host, source, choices, series);
  const restored = namesIn(choices.scope);
  const notes = [...more, ...choices.scope.notes, ...loaded.flatMap((part) => part.notes ?? [])];
  const signedOutOf = loaded.find((part) => part.signedOutOf)?.signedOutOf;
  if (signedOutOf) {
    notes.push(
      signedOutOf.length > 0
        ? `Ended the sessions in ${signedOutOf.join(", ")}, so everyone must sign in again.`
        : "No table is Better Auth's. If another holds sign-ins, restore again with --empty-table.",
      "Passwords, API keys and bans are as they were at that moment. Revoke again whatever was revoked since.",
    );
  }
  if (slotsOf(loaded).length > 0) notes.push(keptNote(id));
  report(options, {
    data: {
      environment: id,
      takenAt: source.manifest.takenAt,
      replayedTo: source.manifest.replayedTo,
      restored,
      emptiedTables: signedOutOf ?? [],
      notes,
      problems,
    },
    text: asLines([
      `Restored ${restored.join(", ")} of ${id} from the ${titleOf(source.manifest)}.`,
      ...problems,
      ...notes,
    ]),
    found: problems.length > 0,
  });
}

export function keptNote(id: string): string {
  return `What this replaced is kept for a week, or until the disk needs the room. "firsthop restore ${id} --undo" puts it back.`;
}

export async function undoRestore(
  id: string,
  which: string | undefined,
  options: RestoreOptions,
): Promise<void> {
  const host = await openHostQuietly(id);
  const record = chooseRecord(host, await readRecords(host.runtime.docker, host.owner), which);
  refuseUpgrade(host, record);
  const restored = record.slots.map(({ name }) => name);
  const earlier = `the data from before ${record.undoes && isUnfinished(record) ? "the restore" : record.at}`;
  await confirm(
    `This stops the app and replaces ${restored.join(", ")} of ${id} with ${earlier}. Go on?`,
    options,
  );
  const problems = await undo(host, record.id);
  const notes = isUnfinished(record) ? [] : [keptNote(id)];
  report(options, {
    data: { environment: id, undone: record.id, restored, notes, problems },
    text: asLines([`${id} has ${earlier} again: ${restored.join(", ")}.`, ...problems, ...notes]),
    found: problems.length > 0,
  });
}

export async function discardReplaced(id: string, which: string, options: RestoreOptions): Promise<void> {
  const host = await openHostQuietly(id);
  const record = chooseRecord(host, await readRecords(host.runtime.docker, host.owner), which);
  if (isUnfinished(record)) throw new Failure(wayOnOrBack(host.owner, record));
  const what = `${record.slots.map(({ name }) => name).join(", ")} of ${id} from before ${record.at}`;
  await confirm(`This deletes the replaced ${what} for good. Go on?`, options);
  await discard(host, record);
  report(options, { data: { environment: id, discarded: record.id }, text: `Deleted the replaced ${what}.` });
}

export async function startEmpty(id: string, options: RestoreOptions): Promise<void> {
  const host = await openHostQuietly(id);
  if (!(await awaitedRestore(host.runtime.docker, host.owner)))
    throw new Failure(`${id} awaits no restore, so nothing was changed.`);
  await confirm(`This starts the app of ${id} on its new, empty data. Go on?`, options);
  const problems = await startWithoutRestore(host);
  report(options, {
    data: { environment: id, problems },
    text: asLines([`${id} serves its new data.`, ...problems]),
    found: problems.length > 0,
  });
}
