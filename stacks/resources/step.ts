import { createRequire } from "node:module";
import { extname } from "node:path";
import type { Construct, LocalExecProvisioner } from "../cdktf.ts";
import { STEP_VARIABLE, type StepContext, type Steps } from "../steps.ts";
import { fromStack, local } from "../terraform/elements.ts";
import { expression, literal } from "../terraform/templates.ts";

/** package.json says which program runs the steps, in source form and compiled. */
const RUNNER = createRequire(import.meta.url).resolve(`#steps${extname(import.meta.url)}`);

/** Runs a step on the deploying machine. If it fails, Terraform stops, and runs it again next time. */
export function step<Name extends keyof Steps>(
  scope: Construct,
  name: Name,
  context: StepContext,
  input: Omit<Steps[Name], "id">,
  { withId = false } = {},
): LocalExecProvisioner {
  const engine = { ...context.engine, sshOptions: context.engine.sshOptions.map(literal) };
  const given = local(scope, `step_${name}`, { ...context, engine, ...input });
  // The ID of the step's own resource, which a local value cannot name.
  const value = withId ? `merge(${given}, { id = self.id })` : given;
  // Terraform never prints a provisioner's environment, but hides its output if that is marked sensitive.
  return provisioner(scope, name, expression(`nonsensitive(sensitive(jsonencode(${value})))`));
}

/** Runs before a resource is removed. Terraform takes its settings from the new description. */
export function stepBeforeRemoval<Name extends "preflight" | "retire">(
  scope: Construct,
  name: Name,
  context: StepContext,
  input: Steps[Name],
): LocalExecProvisioner {
  return {
    ...provisioner(scope, name, literal(JSON.stringify({ ...context, ...input }))),
    when: "destroy",
  };
}

function provisioner(scope: Construct, name: string, input: string): LocalExecProvisioner {
  return {
    type: "local-exec",
    interpreter: ["node", literal(fromStack(scope, RUNNER))],
    command: name,
    environment: { [STEP_VARIABLE]: input },
  };
}
