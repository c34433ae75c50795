import type { Command } from "commander";
import { type OutputOptions, report } from "../terminal/report.ts";

export function register(program: Command): void {
  program
    .command("status")
    .description("Show an environment's release, containers, limiters, Valkey and certificates")
    .argument("<environment>")
    .option("--json", "print JSON")
    .action(async (id: string, options: OutputOptions) => {
      const { openHost } = await import("../host/host.ts");
      const { observe } = await import("../inspect/status/gather.ts");
      const { judgeStatus } = await import("../inspect/status/judge.ts");
      const { renderStatus } = await import("../inspect/status/render.ts");
      const host = await openHost(id);
      const status = judgeStatus(host.environment, await observe(host));
      report(options, {
        data: status,
        text: renderStatus(status, Date.now()),
        found: status.problems.length > 0,
      });
    });
}
