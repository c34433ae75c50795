#!/usr/bin/env node
import { program } from "./program.ts";
import { describeError } from "./terminal/failure.ts";
import { EXIT } from "./terminal/report.ts";

process.env.CHECKPOINT_DISABLE = "1";

try {
  await program.parseAsync();
} catch (error) {
  if (process.argv.includes("--json")) console.log(JSON.stringify({ error: describeError(error) }));
  console.error(describeError(error));
  process.exitCode = EXIT.failed;
}
// Connections kept open over ssh would hold the process.
process.stdout.write("", () => process.exit());
