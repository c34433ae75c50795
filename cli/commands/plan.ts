import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("plan")
    .description("Say what a deploy would change, as Markdown for a pull request; exits 2 if anything would")
    .argument("<environment>")
    .option("--base <ref>", "compare with this git revision instead of the host, with no engine or secrets")
    .option("--json", "print JSON")
    .action(async (id, options) => (await import("../review/plan/run.ts")).plan(id, options));
}
