/** Every command, with its flags and help. */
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

export const program = new Command("firsthop")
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
