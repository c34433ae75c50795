import { resolve } from "node:path";
import type { Command } from "commander";
import { confirm } from "../terminal/confirm.ts";
import { Failure } from "../terminal/failure.ts";
import { type OutputOptions, report } from "../terminal/report.ts";

interface Options extends OutputOptions {
  readonly yes?: boolean;
  readonly check?: boolean;
  readonly only?: string;
  readonly emptyTable?: string[];
  readonly dropKeys?: string[];
}

const ONLY = "some of valkey,postgres,certificates,volumes, or volumes by name";

const repeated = (value: string, earlier: string[] = []) => [...earlier, value];

export function register(program: Command): void {
  program
    .command("backup")
    .description(
      "Copy Postgres, Valkey, the certificates and the volumes into a folder, while the app serves.",
    )
    .argument("<env>", "the environment")
    .argument("<dir>", "a new or empty folder on this machine")
    .option("--only <parts>", ONLY)
    .action(async (id: string, dir: string, options: OutputOptions & { only?: string }) => {
      const { parseOnly, partsOf, volumesOf } = await import("../backup/manifest.ts");
      const { takeBackup } = await import("../backup/take.ts");
      const { openHost } = await import("../host/host.ts");
      const [folder, only] = [resolve(dir), parseOnly(options.only)];
      const { manifest, notes } = await takeBackup(await openHost(id), folder, only);
      const held = [...partsOf(manifest), ...volumesOf(manifest)];
      report(options, {
        data: { folder, ...manifest, notes },
        text: [`Backed up ${held.join(", ")} of ${id} to ${folder}.`, ...notes].join("\n"),
      });
    });

  program
    .command("restore")
    .description("Replace a deployed environment's data with a backup. Everyone is signed out.")
    .argument("<env>", "the environment")
    .argument("<dir>", "a folder that backup made")
    .option("-y, --yes", "do not ask")
    .option("--check", "only check the backup, and exit with 2 if it is damaged")
    .option("--only <parts>", ONLY)
    .option("--empty-table <name>", "another table of sessions to empty (repeatable)", repeated)
    .option(
      "--drop-keys <pattern>",
      "other Valkey keys to leave out, such as 'sess:*' (repeatable)",
      repeated,
    )
    .action((id: string, dir: string, options: Options) =>
      options.check ? check(resolve(dir), options) : restore(id, resolve(dir), options),
    );
}

const damaged = (folder: string, faults: string[]) =>
  `${folder} is not a whole backup: ${faults.join("; ")}.`;

async function check(folder: string, options: Options): Promise<void> {
  const { checkBackup } = await import("../backup/folder.ts");
  const { manifest, faults } = await checkBackup(folder);
  report(options, {
    data: { folder, ...manifest, faults },
    text: manifest
      ? `The backup of ${manifest.environment} from ${manifest.takenAt} is whole.`
      : damaged(folder, faults),
    found: !manifest,
  });
}

async function restore(id: string, folder: string, options: Options): Promise<void> {
  const { checkBackup } = await import("../backup/folder.ts");
  const { parseOnly } = await import("../backup/manifest.ts");
  const only = parseOnly(options.only);
  const { manifest, faults } = await checkBackup(folder);
  if (!manifest) throw new Failure(`${damaged(folder, faults)} Nothing was changed. Use another backup.`);

  const { openHost } = await import("../host/host.ts");
  const { restoreScope } = await import("../backup/scope.ts");
  const { restoreBackup } = await import("../backup/restore.ts");
  const host = await openHost(id);
  const { parts, volumes, notes } = restoreScope(host.environment, manifest, only);
  const restored = [...parts, ...volumes.map(({ setting }) => setting)];
  const what = `${restored.join(", ")} of ${id}`;
  const backup = `the backup of ${manifest.environment} from ${manifest.takenAt}`;
  await confirm(
    `This stops the app and replaces ${what} with ${backup}. Whatever is newer is lost. Go on?`,
    options,
  );

  const { emptyTable: emptyTables = [], dropKeys = [] } = options;
  const { emptiedTables, problems } = await restoreBackup(host, {
    folder,
    manifest,
    parts,
    volumes,
    emptyTables,
    dropKeys,
  });
  if (emptiedTables) {
    notes.push(
      emptiedTables.length > 0
        ? `Emptied ${emptiedTables.join(", ")}, so everyone must sign in again.`
        : "No table looked like sessions. If one holds them, restore again with --empty-table.",
      "Passwords, API keys and bans are as they were at the backup. Revoke again whatever was revoked since.",
    );
  }
  report(options, {
    data: {
      environment: id,
      takenAt: manifest.takenAt,
      restored,
      emptiedTables: emptiedTables ?? [],
      notes,
      problems,
    },
    text: [`Restored ${what} from ${backup}.`, ...notes, ...problems].join("\n"),
    found: problems.length > 0,
  });
}
