import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("check")
    .description("Hold the synthesized stacks to the invariants, with no engine and no secrets")
    .argument("[environment]", "default: every environment")
    .option("--shared-state", "fail if the state would stay on this machine, which a CI runner would lose")
    .action(async (id, options) => (await import("../review/check/run.ts")).check(id, options));

  program
    .command("plan <environment>")
    .description("Say what a deploy would change, as Markdown for a pull request; exits 2 if anything would")
    .option("--base <ref>", "compare with this git revision instead of the host, with no engine or secrets")
    .action(async (id, options) => (await import("../review/plan/run.ts")).plan(id, options));

  program
    .command("drift <environment>")
    .description("Compare the live host with what was deployed; changes nothing without --repair")
    .option("--repair", "show the steps that restore what was deployed, ask, and take them")
    .option("--yes", "repair without asking")
    .action(async (id, options) => {
      // Started first, so that the project synthesizes while the rest loads and the host is read.
      const { startSynthesis } = await import("../review/drift/synthesis.ts");
      const synthesis = startSynthesis(id);
      await (await import("../review/drift/run.ts")).drift(id, synthesis, options);
    });

  program
    .command("verify <environment>")
    .description("Probe your deployed environment from outside, with a few requests")
    .option("--connect <address>", "reach the site at this host or host:port, instead of by its DNS")
    .option(
      "--my-address <ip>",
      "this machine's public address, if it is behind NAT and the engine is not on SSH",
    )
    .action(async (id, options) => (await import("../review/verify/run.ts")).verify(id, options));
}
