import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("check")
    .description("Hold the synthesized stacks to the invariants, with no engine and no secrets")
    .argument("[environment]", "default: every environment")
    .option("--shared-state", "fail if the state would stay on this machine, which a CI runner would lose")
    .option("--json", "print JSON")
    .action(async (id, options) => (await import("../review/check/run.ts")).check(id, options));
}
