import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("init")
    .description("Set firsthop up in the app in this folder. It asks nothing and overwrites nothing.")
    .option("--domain <name>", "production's domain")
    .option("--engine <address>", "production's Docker host, as in ssh://deploy@host.example.com")
    .option(
      "--repository <address>",
      "the bucket for production's backups, as in s3:https://s3.example.com/bucket",
    )
    .option("--image <name>", "deploy this image, in place of building a Dockerfile")
    .option("--port <number>", "the port that the app listens on", "3000")
    .option("--health-path <path>", "a path that answers 200 when the app is up", "/healthz")
    .option("--no-install", "print the command that installs the deploy packages, and do not run it")
    .option("--no-workflows", "write no GitHub Actions workflows")
    .action(async (options) => (await import("../setup/init/init.ts")).init(options));

  program
    .command("doctor")
    .description("Check that this machine and the host are ready to deploy, and say how to fix what is not.")
    .argument("[env]", "the environment", "dev")
    .action(async (id, options) => (await import("../setup/doctor/doctor.ts")).doctor(id, options));
}
