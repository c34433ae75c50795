import { relative, sep } from "node:path";
import {
  App,
  type Construct,
  type TerraformElement,
  TerraformLocal,
  TerraformStack,
  TerraformVariable,
} from "../cdktf.ts";
import { expression, literal } from "./templates.ts";

/** Makes the construct's ID its state address, wherever in a stack it sits. */
export function addressed<T extends TerraformElement>(element: T): T {
  element.overrideLogicalId(element.node.id);
  return element;
}

/** Declares a local value, and returns the expression that refers to it. */
export function local(scope: Construct, name: string, value: unknown): string {
  new TerraformLocal(scope, `local_${name}`, value).overrideLogicalId(name);
  return `local.${name}`;
}

/** A template that changes whenever the value does. */
export function revisionOf(scope: Construct, name: string, value: unknown): string {
  return expression(`sha256(jsonencode(${local(scope, `spec_${name}`, value)}))`);
}

/** Fails this stack's plan, by a variable that no value satisfies. Failing the synth would stop every stack. */
export function refusePlan(scope: Construct, name: string, reason: string, variable: object): string {
  const validation = [{ condition: expression(`var.${name} == null`), errorMessage: literal(reason) }];
  addressed(new TerraformVariable(scope, name, { ...variable, validation }));
  return expression(`var.${name}`);
}

/** Where Terraform runs. */
export function stackFolder(scope: Construct): string {
  return `${App.of(scope).outdir}/stacks/${TerraformStack.of(scope).node.id}`;
}

/** A path as Terraform sees it from the stack's folder, and so the same on every machine. */
export function fromStack(scope: Construct, path: string): string {
  return relative(stackFolder(scope), path).replaceAll(sep, "/");
}
