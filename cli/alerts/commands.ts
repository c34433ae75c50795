import { Argument, type Command } from "commander";

export function register(program: Command): void {
  program
    .command("alerts")
    .description("Have the agent send one message and one heartbeat; exit with 2 if either is not taken")
    .argument("<environment>")
    .addArgument(new Argument("<action>").choices(["test"]))
    .action(async (id, _action, options) => (await import("./test.ts")).testAlerts(id, options));
}
