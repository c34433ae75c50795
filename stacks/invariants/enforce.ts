import { Annotations, type TerraformStack } from "../cdktf.ts";
import type { Environment } from "../description/environment.ts";
import { REPORT_ONLY } from "../record.ts";
import { checkStack, describeFinding } from "./check.ts";
import type { Block } from "./stack.ts";

export class InvariantError extends Error {
  override readonly name = "InvariantError";
}

/** Stops the synth, and so any deploy, before a stack that breaks an invariant is written. */
export function enforceInvariants(stack: TerraformStack, json: Block, environment: Environment): void {
  if (stack.node.tryGetContext(REPORT_ONLY)) return;
  const { findings, waived } = checkStack(json, environment, process.env);
  for (const { code, resource, reason } of waived) {
    Annotations.of(stack).addWarning(`${code} at ${resource} is waived: ${reason}`);
  }
  if (findings.length === 0) return;
  const lines = [
    `The environment ${environment.id} breaks firsthop's invariants:`,
    ...findings.flatMap(describeFinding).map((line) => `  ${line}`),
    "To accept a risk, add { code, resource, reason } to the environment's waivers.",
  ];
  throw new InvariantError(lines.join("\n"));
}
