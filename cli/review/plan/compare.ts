import type { DataRisk } from "../../../stacks/description/data-loss.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { secretsIn } from "../../../stacks/invariants/check.ts";
import type { DescriptionRecord } from "../../../stacks/record.ts";
import type { Stack } from "../../project/project.ts";
import { type ResourceChange, synthesizedChanges } from "./resources.ts";

export interface Comparison {
  /** Absent for an environment that is new. */
  readonly before?: Environment;
  readonly rollback?: DescriptionRecord["rollback"];
  readonly resources: readonly ResourceChange[];
  readonly secrets: readonly string[];
  /** The paths at which the serving release has a volume that no description gave it. */
  readonly anonymousVolumes?: readonly string[];
  /** The IDs of the components that are servers, and run on the host. */
  readonly running?: readonly string[];
  /** Whether Terraform itself owns a serving scheduler, and so stops its job. */
  readonly ownsSchedulers?: boolean;
  /** Changes and risks that no description shows, in Markdown. */
  readonly notes?: readonly string[];
  readonly risks?: readonly DataRisk[];
}

export function writtenIn({ json, environment }: Stack): string[] {
  return environment ? secretsIn(json, environment, process.env) : [];
}

export function compareWithBase(stack: Stack, base: Stack | undefined): Comparison {
  return {
    before: base?.environment,
    resources: synthesizedChanges(base?.json ?? {}, stack.json),
    secrets: [stack, ...(base ? [base] : [])].flatMap(writtenIn),
  };
}
