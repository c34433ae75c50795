#!/usr/bin/env node
import { readdirSync } from "node:fs";
import { Command } from "commander";
import { describeError } from "./failure.ts";
import { VERSION } from "./package.ts";
import { EXIT } from "./report.ts";

process.env.CHECKPOINT_DISABLE = "1";

const program = new Command("firsthop")
  .description("Review, check and operate the environments that cdktf deploys.")
  .version(VERSION)
  .addHelpText("after", "\nExit codes: 0 fine, 1 could not do the job, 2 did the job and found something.")
  .showHelpAfterError();

const folder = new URL("commands/", import.meta.url);
for (const file of readdirSync(folder).filter((name) => /^[a-z-]+\.[jt]s$/.test(name))) {
  (await import(new URL(file, folder).href)).register(program);
}

try {
  await program.parseAsync();
} catch (error) {
  if (process.argv.includes("--json")) console.log(JSON.stringify({ error: describeError(error) }));
  console.error(describeError(error));
  process.exitCode = EXIT.failed;
}
// Connections kept open over ssh would hold the process.
process.stdout.write("", () => process.exit());
