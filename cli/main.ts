#!/usr/bin/env node
import { Command } from "commander";
import * as adopt from "./commands/adopt.ts";
import * as backup from "./commands/backup.ts";
import * as check from "./commands/check.ts";
import * as drift from "./commands/drift.ts";
import * as exec from "./commands/exec.ts";
import * as limits from "./commands/limits.ts";
import * as logs from "./commands/logs.ts";
import * as plan from "./commands/plan.ts";
import * as restore from "./commands/restore.ts";
import * as status from "./commands/status.ts";
import * as verify from "./commands/verify.ts";
import { VERSION } from "./project/package.ts";
import { describeError } from "./terminal/failure.ts";
import { EXIT } from "./terminal/report.ts";

process.env.CHECKPOINT_DISABLE = "1";

const program = new Command("firsthop")
  .description("Review, check and operate the environments that cdktf deploys.")
  .version(VERSION)
  .addHelpText("after", "\nExit codes: 0 fine, 1 could not do the job, 2 did the job and found something.")
  .showHelpAfterError();

for (const command of [adopt, check, plan, drift, verify, status, logs, exec, limits, backup, restore])
  command.register(program);

try {
  await program.parseAsync();
} catch (error) {
  if (process.argv.includes("--json")) console.log(JSON.stringify({ error: describeError(error) }));
  console.error(describeError(error));
  process.exitCode = EXIT.failed;
}
// Connections kept open over ssh would hold the process.
process.stdout.write("", () => process.exit());
