import type { Command } from "commander";
import type { OutputOptions } from "../terminal/report.ts";

export function register(program: Command): void {
  program
    .command("exec")
    .description("Run a command in one of an environment's containers, and exit with its code")
    .argument("<environment>")
    .argument("<role>", "app, edge, valkey, postgres, worker, or a container's name")
    .argument("[command...]", "after --; default: valkey-cli, psql or a shell")
    .option("--json", "print the exit code and the output as JSON")
    .action(async (id: string, role: string, command: string[], options: OutputOptions) => {
      const { openHost } = await import("../host/host.ts");
      const { runInside } = await import("../inspect/exec.ts");
      process.exitCode = await runInside(await openHost(id), role, command, options);
    });
}
