/** What `firsthop restore` asks and says, wherever its backup comes from. */
import type { Host } from "../host/host.ts";
import { confirm } from "../terminal/confirm.ts";
import { Failure } from "../terminal/failure.ts";
import { type OutputOptions, report } from "../terminal/report.ts";
import { checkBackup } from "./folder.ts";
import { type Manifest, parseOnly } from "./manifest.ts";
import { restoreScope, type Scope } from "./scope.ts";

export interface RestoreOptions extends OutputOptions {
  readonly yes?: boolean;
  readonly only?: string;
  readonly emptyTable?: string[];
  readonly dropKeys?: string[];
}

export const titleOf = ({ environment, takenAt }: Manifest) => `backup of ${environment} from ${takenAt}`;
const namesIn = ({ parts, volumes }: Scope) => [...parts, ...volumes.map(({ setting }) => setting)];
const damaged = (folder: string, faults: string[]) =>
  `${folder} is not a whole backup: ${faults.join("; ")}.`;

export async function checkFolder(folder: string, options: OutputOptions): Promise<void> {
  const { manifest, faults } = await checkBackup(folder);
  report(options, {
    data: { folder, ...manifest, faults },
    text: manifest ? `The ${titleOf(manifest)} is whole.` : damaged(folder, faults),
    found: !manifest,
  });
}

export async function restoreFolder(id: string, folder: string, options: RestoreOptions): Promise<void> {
  const { manifest, faults } = await checkBackup(folder);
  if (!manifest) throw new Failure(`${damaged(folder, faults)} Nothing was changed. Use another backup.`);
  // Checking a folder needs no engine, and so none of its packages.
  const { openHost } = await import("../host/host.ts");
  const host = await openHost(id);
  await restoreAndReport(
    host,
    { folder, manifest, scope: await agreeOnScope(host, manifest, options) },
    options,
  );
}

export async function agreeOnScope(
  { environment }: Host,
  manifest: Manifest,
  options: RestoreOptions,
): Promise<Scope> {
  const scope = restoreScope(environment, manifest, parseOnly(options.only));
  await confirm(
    `This stops the app and replaces ${namesIn(scope).join(", ")} of ${environment.id} with the ${titleOf(manifest)}. Whatever is newer is lost. Go on?`,
    options,
  );
  return scope;
}

export async function restoreAndReport(
  host: Host,
  { scope, ...backup }: { folder: string; manifest: Manifest; scope: Scope; series?: string | undefined },
  options: RestoreOptions,
): Promise<void> {
  const { restoreBackup } = await import("./restore.ts");
  const { emptyTable: emptyTables = [], dropKeys = [] } = options;
  const { emptiedTables, problems } = await restoreBackup(host, {
    ...backup,
    ...scope,
    emptyTables,
    dropKeys,
  });
  const [{ id }, restored, notes] = [host.environment, namesIn(scope), [...scope.notes]];
  if (emptiedTables) {
    notes.push(
      emptiedTables.length > 0
        ? `Emptied ${emptiedTables.join(", ")}, so everyone must sign in again.`
        : "No table looked like sessions. If one holds them, restore again with --empty-table.",
      "Passwords, API keys and bans are as they were at the backup. Revoke again whatever was revoked since.",
    );
  }
  const { takenAt } = backup.manifest;
  report(options, {
    data: { environment: id, takenAt, restored, emptiedTables: emptiedTables ?? [], notes, problems },
    text: [
      `Restored ${restored.join(", ")} of ${id} from the ${titleOf(backup.manifest)}.`,
      ...notes,
      ...problems,
    ].join("\n"),
    found: problems.length > 0,
  });
}
