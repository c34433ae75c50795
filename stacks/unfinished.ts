import { type Construct, TerraformStack, TerraformVariable } from "./cdktf.ts";
import type { Environment } from "./description/environment.ts";
import { listProblems, type Problem } from "./description/problems.ts";
import { RECORD_VERSION } from "./record.ts";
import { Backend } from "./terraform/backend.ts";
import { local } from "./terraform/elements.ts";
import { expression, literal } from "./terraform/templates.ts";

const UNFINISHED_VARIABLE = "firsthop_unfinished";

/** Stands in for an environment that lacks an image or a domain. It synthesizes, and refuses any plan. */
export class UnfinishedStack extends TerraformStack {
  constructor(scope: Construct, id: string, missing: readonly Problem[], environment?: Environment) {
    super(scope, id);
    // Operating a host needs no image, so `status` and `backup` work without the variable that names it.
    if (environment)
      local(this, "description", {
        version: RECORD_VERSION,
        environment: literal(JSON.stringify(environment)),
      });
    // Never the real state: an empty stack would plan to destroy all of it.
    new Backend(this, "local", { path: "unfinished.tfstate" });
    new TerraformVariable(this, UNFINISHED_VARIABLE, {
      default: true,
      validation: [
        {
          condition: expression(`var.${UNFINISHED_VARIABLE} == null`),
          errorMessage: `The environment ${id} is not finished:\n${listProblems(missing)}`,
        },
      ],
    });
  }
}
