import { Argument, type Command } from "commander";

export function register(program: Command): void {
  program
    .command("maintenance")
    .description("Put a 503 page in front of the app, or take it away")
    .argument("<environment>")
    .addArgument(new Argument("<state>").choices(["on", "off"]))
    .option("--page <file>", "your own HTML page, of up to 256 kB")
    .option("--retry-after <duration>", "when visitors should try again: 90s, 10m, 2h…; default: 5m")
    .option(
      "--allow <address>",
      "an address or a range that still reaches the app; repeatable",
      (value, earlier: string[] = []) => [...earlier, value],
    )
    .action(async (id, state, options) => {
      const project = (await import("../project/project.ts")).startSynthesizing();
      await (await import("./run.ts")).setMaintenance(id, state, project, options);
    });
}
