import { Backend } from "./backend.ts";
import { type Construct, TerraformStack, TerraformVariable } from "./cdktf.ts";
import { listProblems, type Problem } from "./description/problems.ts";
import { expression } from "./hcl.ts";

export const UNFINISHED_VARIABLE = "firsthop_unfinished";

/** Stands in for an environment that lacks an image or a domain. It synthesizes, and refuses any plan. */
export class UnfinishedStack extends TerraformStack {
  constructor(scope: Construct, id: string, missing: readonly Problem[]) {
    super(scope, id);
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
