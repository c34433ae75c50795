import { createRequire } from "node:module";
import { extname } from "node:path";
import { Construct, type DataConfig, DataResource, type LocalExecProvisioner } from "../cdktf.ts";
import type { Environment } from "../description/environment.ts";
import type { Runtime } from "../runtimes/runtime.ts";
import { FORMER_VARIABLE, STEP_VARIABLE, type Steps } from "../steps.ts";
import { fromStack, local } from "../terraform/elements.ts";
import { expression, literal } from "../terraform/templates.ts";

/** package.json says which program is the provisioner, in source form and compiled. */
const PROVISIONER = createRequire(import.meta.url).resolve(`#provisioner${extname(import.meta.url)}`);

export interface Site {
  readonly environment: Environment;
  readonly runtime: Runtime;
}

/** A part of a deploy: resources, and the steps between them that run on the deploying machine. */
export class Stage extends Construct {
  readonly site: Site;

  constructor(scope: Construct, id: string, site: Site) {
    super(scope, id);
    this.site = site;
  }

  /** Runs whenever its triggers change. If it fails, Terraform stops, and runs it again next time. */
  step<Name extends keyof Steps>(name: Name, input: Omit<Steps[Name], "id">, when: DataConfig): DataResource {
    const given = Object.keys(input).length > 0 ? local(this, `step_${name}`, input) : "{}";
    // An image, a release and the subnets go by their step's ID, which a local value cannot name.
    const value = ["prepare", "build", "send", "release"].includes(name)
      ? `merge(${given}, { id = self.id })`
      : given;
    // Terraform never prints a provisioner's environment, but hides its output if that is marked sensitive.
    const hidden = expression(`nonsensitive(sensitive(jsonencode(${value})))`);
    return new DataResource(this, name, { ...when, provisioners: [provisioner(this, name, hidden)] });
  }
}

/** Runs before a resource is removed. Terraform takes its settings from the new description. */
export function beforeRemoval<Name extends keyof Steps>(scope: Construct, name: Name, input: Steps[Name]) {
  const former = { [FORMER_VARIABLE]: expression("jsonencode(self.triggers_replace)") };
  return [{ ...provisioner(scope, name, literal(JSON.stringify(input)), former), when: "destroy" as const }];
}

/** The step that all resources come after, so that a state which is refused stays empty. */
export function declareAdmission(scope: Construct): void {
  new DataResource(scope, "admit", { provisioners: [provisioner(scope, "admit", "{}")] });
}

function provisioner(scope: Construct, name: string, input: string, more = {}): LocalExecProvisioner {
  const interpreter = ["node", literal(fromStack(scope, PROVISIONER))];
  return { type: "local-exec", interpreter, command: name, environment: { [STEP_VARIABLE]: input, ...more } };
}
