import type { Command } from "commander";
import type { LogOptions } from "../inspect/logs/run.ts";

export function register(program: Command): void {
  program
    .command("logs")
    .description("Show an environment's logs in order of time, with secrets masked")
    .argument("<environment>")
    .argument("[role]", "app, edge, valkey, postgres, worker, or a container's name; default: all")
    .option("-f, --follow", "keep going, across restarts and releases")
    .option("--since <duration>", "only the last 90s, 10m, 2h…")
    .option("-n, --tail <lines>", "for each container; default: 100, or all with --since")
    .option("--json", "print one JSON object per line")
    .action(async (id: string, role: string | undefined, options: LogOptions) => {
      const { showLogs } = await import("../inspect/logs/run.ts");
      await showLogs(id, role, options);
    });
}
