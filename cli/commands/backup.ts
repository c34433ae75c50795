import { resolve } from "node:path";
import type { Command } from "commander";
import { type OutputOptions, report } from "../terminal/report.ts";

export function register(program: Command): void {
  program
    .command("backup")
    .description("Copy Postgres, Valkey and the certificates into a folder, while the app serves.")
    .argument("<env>", "the environment")
    .argument("<dir>", "a new or empty folder on this machine")
    .option("--only <parts>", "some of valkey,postgres,certificates")
    .option("--json", "print JSON")
    .action(async (id: string, dir: string, options: OutputOptions & { only?: string }) => {
      const { parseParts, partsOf } = await import("../backup/manifest.ts");
      const { takeBackup } = await import("../backup/take.ts");
      const { openHost } = await import("../host/host.ts");
      const [folder, only] = [resolve(dir), parseParts(options.only)];
      const { manifest, notes } = await takeBackup(await openHost(id), folder, only);
      report(options, {
        data: { folder, ...manifest, notes },
        text: [`Backed up ${partsOf(manifest).join(", ")} of ${id} to ${folder}.`, ...notes].join("\n"),
      });
    });
}
