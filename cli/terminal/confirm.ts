import { createInterface } from "node:readline";
import { Failure } from "./failure.ts";

/** Returns only if the answer is yes. No input at all is a no. */
export async function confirm(question: string, { yes }: { readonly yes?: boolean }): Promise<void> {
  if (yes) return;
  process.stderr.write(`${question} [y/N] `);
  for await (const answer of createInterface({ input: process.stdin })) {
    if (/^y(es)?$/i.test(answer.trim())) return;
    break;
  }
  throw new Failure("Nothing was changed. Answer yes, or pass --yes.");
}
