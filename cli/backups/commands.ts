import { resolve } from "node:path";
import { type Command, Option } from "commander";
import { Failure } from "../terminal/failure.ts";
import type { OutputOptions } from "../terminal/report.ts";

const ONLY = "some of valkey,postgres,certificates,volumes, or volumes by name";
const OF = "the name of another environment whose backups are in the repository";

const ON_HOST = "use only the backups that the host itself keeps";
const EMPTY_TABLE = "another table of sessions to end (repeatable)";
const NEED_BACKUP = [
  "fromRepository",
  "before",
  "at",
  "into",
  "of",
  "onHost",
  "check",
  "only",
  "withJobs",
  "emptyTable",
  "dropKeys",
];

const repeated = (value: string, earlier: string[] = []) => [...earlier, value];

/** The folder, or undefined for the repository. */
function placeOf(
  dir: string | undefined,
  flag: string,
  isFlagged: unknown,
  needFlag: object,
): string | undefined {
  if (Boolean(dir) === Boolean(isFlagged))
    throw new Failure(
      `Name a folder, or pass ${flag} for the scheduled backups${dir ? ", but not both" : ""}.`,
    );
  const [stray] = Object.entries(needFlag).find(([, value]) => value !== undefined) ?? [];
  if (dir && stray) throw new Failure(`${stray} goes with ${flag}, and means nothing for the folder ${dir}.`);
  return dir && resolve(dir);
}

interface BackupOptions extends OutputOptions {
  readonly only?: string;
  readonly toRepository?: boolean;
  readonly startOver?: boolean;
}

export function register(program: Command): void {
  program
    .command("backup")
    .description("Copy Postgres, Valkey, the certificates and the volumes, while the app serves.")
    .argument("<env>", "the environment")
    .argument("[dir]", "a new or empty folder on this machine")
    .addOption(new Option("--only <parts>", ONLY).conflicts("toRepository"))
    .option("--to-repository", "take a scheduled backup now, instead")
    .option("--start-over", "do so even though this host's data is new, or the repository was emptied")
    .action(async (id: string, dir: string | undefined, options: BackupOptions) => {
      const folder = placeOf(dir, "--to-repository", options.toRepository, {
        "--start-over": options.startOver,
      });
      const take = await import("./take.ts");
      await (folder ? take.backUpToFolder(id, folder, options) : take.backUpToRepository(id, options));
    });

  program
    .command("backups")
    .description("List the scheduled backups, on the host and in the repository.")
    .argument("<env>", "the environment")
    .option("--of <name>", OF)
    .option("--on-host", ON_HOST)
    .action(async (id: string, options) => (await import("./repository/commands.ts")).list(id, options));

  program
    .command("restore")
    .description("Replace a deployed environment's data with a backup. Everyone is signed out.")
    .argument("<env>", "the environment")
    .argument("[dir]", "a folder that backup made")
    .option(
      "--from-repository",
      "use the newest scheduled backup, and on a new host Postgres's newest commit",
    )
    .option(
      "--before <time>",
      'the newest that had ended by then: "2026-03-02 14:05" in UTC, or 3h ago as 3h',
    )
    .addOption(
      new Option(
        "--at <time>",
        'only Postgres, as it was then: "2026-03-02 14:04:59" in UTC, 10m for ago, or latest',
      ).conflicts(["before", "check", "only", "dropKeys"]),
    )
    .addOption(
      new Option(
        "--into <database>",
        "with --at: load it as a second database, and leave the live one",
      ).conflicts(["emptyTable", "withJobs"]),
    )
    .option("--of <name>", OF)
    .option("--on-host", ON_HOST)
    .addOption(
      new Option("--undo [id]", "put back what the last restore replaced, or an earlier one").conflicts(
        NEED_BACKUP,
      ),
    )
    .addOption(
      new Option("--discard <id>", "delete what a restore replaced; status lists the IDs").conflicts([
        ...NEED_BACKUP,
        "undo",
      ]),
    )
    .addOption(
      new Option("--start-empty", "restore nothing, and start the app on its new, empty data").conflicts([
        ...NEED_BACKUP,
        "undo",
        "discard",
      ]),
    )
    .option("-y, --yes", "do not ask")
    .option("--check", "only check the backup, and exit with 2 if it is damaged")
    .option("--only <parts>", ONLY)
    .option("--with-jobs", "let the queued jobs in another environment's backup run here")
    .option("--empty-table <name>", EMPTY_TABLE, repeated)
    .option(
      "--drop-keys <pattern>",
      "other Valkey keys to leave out, such as 'sess:*' (repeatable)",
      repeated,
    )
    .action(async (id: string, dir: string | undefined, options) => {
      const { before, of, fromRepository, check, undo, discard } = options;
      const command = () => import("./restore/command.ts");
      if (options.startEmpty && !dir) return (await command()).startEmpty(id, options);
      if (undo || discard) {
        if (dir)
          throw new Failure(
            `--${undo ? "undo" : "discard"} uses data that is on the host, and not the folder ${dir}. Leave that out.`,
          );
        if (discard) return (await command()).discardReplaced(id, discard, options);
        return (await command()).undoRestore(id, undo === true ? undefined : undo, options);
      }
      if (options.at !== undefined) {
        if (dir)
          throw new Failure(
            `--at replays the write-ahead log, and not the folder ${dir}. Leave that out, and put a time with a space in quotes.`,
          );
        return (await import("../wal/restore-at.ts")).restoreAt(id, options);
      }
      if (options.into !== undefined)
        throw new Failure("--into needs a moment. Add --at with a time, or --at latest.");
      const folder = placeOf(dir, "--from-repository", fromRepository, {
        "--before": before,
        "--of": of,
        "--on-host": options.onHost,
      });
      if (folder && check) return (await import("./folder.ts")).checkFolder(folder, options);
      if (folder) return (await command()).restoreFolder(id, folder, options);
      if (check) return (await import("./repository/commands.ts")).checkStored(id, options);
      return (await import("./repository/restore.ts")).restoreStored(id, options);
    });

  program
    .command("drill")
    .description(
      "Restore the newest scheduled backup into scratch containers. Exits with 2 if it would not restore.",
    )
    .argument("<env>", "the environment")
    .option("--if-set", "succeed at once if the description has no backups")
    .option("--on-host", ON_HOST)
    .option("--empty-table <name>", EMPTY_TABLE, repeated)
    .action(async (id: string, options) => (await import("./repository/drill.ts")).drill(id, options));

  program
    .command("prune")
    .description(
      "Remove old backups from the repository, with this machine's restic. For a host whose key may only add.",
    )
    .argument("<env>", "the environment")
    .option("-y, --yes", "do not ask")
    .action(async (id: string, options) => (await import("./repository/prune.ts")).prune(id, options));
}
