import type { Command } from "commander";

export function register(db: Command): void {
  db.command("import")
    .description("Replace the app's database with a dump, or with a copy of another server's database.")
    .argument("<env>", "the environment")
    .argument(
      "<source>",
      "a file that pg_dump made, its https:// URL, a postgres:// URL, or - to read a URL from stdin",
    )
    .option("-y, --yes", "do not ask")
    .option("--json", "print JSON")
    .addHelpText("after", "\nA postgres:// URL with no password uses PGPASSWORD.")
    .action(async (id: string, source: string, options) =>
      (await import("./import.ts")).importDatabase(id, source, options),
    );
}
