import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("drift")
    .description("Compare the live host with what was deployed; changes nothing without --repair")
    .argument("<environment>")
    .option("--repair", "show the steps that restore what was deployed, ask, and take them")
    .option("--yes", "repair without asking")
    .option("--json", "print JSON")
    .action(async (id, options) => {
      // Started first, so that the project synthesizes while the rest loads and the host is read.
      const { startSynthesis } = await import("../review/drift/synthesis.ts");
      const synthesis = startSynthesis(id);
      await (await import("../review/drift/run.ts")).drift(id, synthesis, options);
    });
}
