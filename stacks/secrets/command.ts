/** Runs `secretsCommand`, with no shell, and reads what it prints as a dotenv file. */

import { spawnSync } from "node:child_process";
import { readDotenv } from "./dotenv.ts";

/** Long enough for a person to unlock a password manager. */
const TIMEOUT_MS = 120_000;

/** A fault never quotes the program's output, which holds the secrets. */
export function runSecretsCommand(
  id: string,
  [program = "", ...args]: readonly string[],
  cwd: string,
): { values?: Readonly<Record<string, string>>; fault?: string } {
  const fail = (cause: string) => ({ fault: `${id}.secretsCommand: ${program} ${cause}` });
  const { error, status, stdout, stderr } = spawnSync(program, args, {
    cwd,
    timeout: TIMEOUT_MS,
    // A prompt opens the terminal itself. The input may hold the answer to the deploy's question.
    stdio: ["ignore", "pipe", "pipe"],
  });
  const code = (error as NodeJS.ErrnoException | undefined)?.code;
  if (code === "ETIMEDOUT")
    return fail(`did not end within ${TIMEOUT_MS / 1000} s. Unlock or sign in to it first.`);
  if (code === "ENOBUFS") return fail("printed over 1 MB. Have it print only this environment's secrets.");
  if (error)
    return fail(`could not be run (${code}). Install it, and give each argument as an item of its own.`);
  if (status !== 0) return fail(`exited with ${status}. Run it by hand to mend that.\n${stderr}`.trimEnd());
  const { values, faults } = readDotenv(stdout);
  if (faults.length > 0) return fail(`did not print NAME=value lines. ${faults.join(" ")}`);
  if (Object.keys(values).length === 0) return fail("printed no secret. Have it print NAME=value lines.");
  return { values };
}
