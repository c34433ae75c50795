import { createInterface } from "node:readline";
import { Failure } from "./failure.ts";

/** Returns only if the answer is yes. No input at all is a no. */
export async function confirm(question: string, { yes }: { readonly yes?: boolean }): Promise<void> {
  if (yes) return;
  process.stderr.write(`${question} [y/N] `);
  let said = "";
  for await (const answer of createInterface({ input: process.stdin })) {
    said = answer;
    break;
  }
  // Only a terminal echoes the answer's line end.
  if (!process.stdin.isTTY) process.stderr.write("\n");
  if (/^y(es)?$/i.test(said.trim())) return;
  throw new Failure("Nothing was changed. Answer yes, or pass --yes.");
}
