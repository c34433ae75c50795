#!/usr/bin/env node
import { Command } from "commander";
import * as alerts from "./alerts/commands.ts";
import * as backup from "./backups/commands.ts";
import * as inspect from "./commands/inspect.ts";
import * as review from "./commands/review.ts";
import * as setup from "./commands/setup.ts";
import * as ship from "./commands/ship.ts";
import * as db from "./db/commands.ts";
import * as maintenance from "./maintenance/commands.ts";
import * as preview from "./previews/commands.ts";
import { VERSION } from "./project/package.ts";
import { describeError } from "./terminal/failure.ts";
import { EXIT } from "./terminal/report.ts";

process.env.CHECKPOINT_DISABLE = "1";

const program = new Command("firsthop")
  .description("Deploy, review and operate the environments of a description.")
  .version(VERSION)
  .addHelpText("after", "\nExit codes: 0 fine, 1 could not do the job, 2 did the job and found something.")
  .showHelpAfterError();

for (const room of [setup, ship, preview, review, inspect, maintenance, backup, db, alerts])
  room.register(program);
for (const command of program.commands) {
  // A command with its own commands would take the option from them.
  if (command.commands.length > 0) continue;
  if (!command.options.some(({ long }) => long === "--json")) command.option("--json", "print JSON");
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
