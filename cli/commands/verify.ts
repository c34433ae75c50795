import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("verify")
    .description("Probe your deployed environment from outside, with a few requests")
    .argument("<environment>")
    .option("--connect <address>", "reach the site at this host or host:port, instead of by its DNS")
    .option(
      "--my-address <ip>",
      "this machine's public address, if it is behind NAT and the engine is not on SSH",
    )
    .option("--json", "print JSON")
    .action(async (id, options) => (await import("../review/verify/run.ts")).verify(id, options));
}
