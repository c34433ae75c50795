import { type Construct, TerraformStack } from "./cdktf.ts";
import type { Environment } from "./description/environment.ts";
import { listProblems, type Problem } from "./description/problems.ts";
import { recordOf } from "./record.ts";
import { Backend } from "./state/backend.ts";
import { local, refusePlan } from "./terraform/elements.ts";

/** Stands in for an environment that lacks an image or a domain. It synthesizes, and refuses any plan. */
export class UnfinishedStack extends TerraformStack {
  constructor(scope: Construct, id: string, missing: readonly Problem[], environment?: Environment) {
    super(scope, id);
    // Operating a host needs no image, so `status` and `backup` work without the variable that names it.
    if (environment) local(this, "description", recordOf(environment));
    // Never the real state: an empty stack would plan to destroy all of it.
    new Backend(this, "local", { path: "unfinished.tfstate" });
    const reason = `The environment ${id} is not finished:\n${listProblems(missing)}`;
    refusePlan(this, "firsthop_unfinished", reason, { default: true });
  }
}
