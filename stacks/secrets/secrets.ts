import { Construct, DataResource, TerraformVariable } from "../cdktf.ts";
import type { Environment } from "../description/environment.ts";
import { workspaceOf } from "../previews/identity.ts";
import { addressed, fromStack, local, refusePlan } from "../terraform/elements.ts";
import { expression, literal } from "../terraform/templates.ts";
import { secretFilesOf } from "./files.ts";
import { importSecrets } from "./import.ts";
import { generatedSecretNames, madeUpSecretNames, secret, secretNames, secretRequirement } from "./names.ts";
import { generatedExpression, seedResourceOf, VERSIONS_RESOURCE, versionExpression } from "./seed.ts";
import { ACTIONS_KEY, ACTIONS_KEY_FORM } from "./server-actions.ts";

/** The local that holds the largest secret's length where the secrets do not fit, and otherwise -1. */
export const OVERSIZED_SECRET = "secret_oversized";

/** One sensitive variable per secret. A variable wins over the dotenv file or the command, and those over the seed. */
export class Secrets extends Construct {
  readonly #environment: Environment;

  constructor(scope: Construct, environment: Environment) {
    super(scope, "secrets");
    this.#environment = environment;
    declareSeed(this, environment);
    // A preview's own have no variable, so that no TF_VAR_ can take their place.
    const madeUp = madeUpSecretNames(environment);
    for (const name of madeUp)
      local(this, `secret_${name}`, expression(`sensitive(${generatedExpression(environment, name)})`));

    const names = secretNames(environment).filter((name) => !madeUp.includes(name));
    const commandFault = importSecrets(environment, names);
    if (commandFault) refusePlan(this, "firsthop_secrets", commandFault, { type: "string", default: "" });
    const files = secretFilesOf(environment).map((file) => fromStack(this, file));
    const precondition = names.flatMap((name) => this.#declare(name, files));
    new DataResource(this, "secrets", { lifecycle: { precondition } });
  }

  /** Changes once `switched` is done, so every plan names a new secret until a release has it. */
  recordVersions(switched: DataResource): void {
    const environment = this.#environment;
    const versions = secretNames(environment).map((name) => [
      name,
      expression(versionExpression(environment, name)),
    ]);
    new DataResource(this, VERSIONS_RESOURCE, { input: Object.fromEntries(versions), dependsOn: [switched] });
  }

  /** Returns what a plan checks of it. */
  #declare(name: string, files: readonly string[]) {
    const environment = this.#environment;
    addressed(new TerraformVariable(this, name, { type: "string", sensitive: true, default: "" }));
    const sources = files.map((file) => `try(jsondecode(file("${file}")).${name}, "")`);
    const given = `try(coalesce(${[`var.${name}`, ...sources].join(", ")}), "")`;
    const isGenerated = generatedSecretNames(environment).includes(name);
    // Not coalesce: a new seed is unknown in a plan, and would make a given secret unknown too.
    const value = isGenerated
      ? `${given} != "" ? ${given} : ${generatedExpression(environment, name)}`
      : given;
    local(this, `secret_${name}`, expression(`sensitive(${value})`));

    const { least, message } = secretRequirement(environment, name);
    const length = `length(${secret(name)})`;
    const isLongEnough = `length(${given}) >= ${least}${isGenerated ? ` || ${given} == ""` : ""}`;
    const isKey = {
      condition: expression(`can(regex("^${ACTIONS_KEY_FORM}?$", ${given}))`),
      errorMessage: `The secret ${name} is not 16, 24 or 32 bytes in base64, which Next.js needs. Make one with: openssl rand -base64 32. Or give none, and it is generated.`,
    };
    return [
      name === ACTIONS_KEY ? isKey : { condition: expression(isLongEnough), errorMessage: literal(message) },
      {
        condition: expression(`${length} != local.${OVERSIZED_SECRET}`),
        errorMessage: `The secrets are too large, and ${name} is the largest. A deploy's step gets them all in one variable, with the routes or the migration's variables, and Linux allows that 128 kB. app.migrate and app.secretsAsFiles each count a secret twice. Shorten it, or have the app fetch it.`,
      },
    ];
  }
}

/** A preview's resource also says whose state this is. */
function declareSeed(scope: Construct, environment: Environment): void {
  const { id, name, engine, preview } = environment;
  const workspace = workspaceOf(environment);
  const isApart = {
    condition: expression(`terraform.workspace == "${workspace}"`),
    errorMessage: `This is not the state of ${id}. Deploy it with "firsthop preview up".`,
  };
  new DataResource(scope, seedResourceOf(environment), {
    input: preview && { id, name, engine: engine && literal(engine) },
    triggersReplace: { seed: expression('sensitive(join("", [uuid(), uuid()]))') },
    lifecycle: { ignoreChanges: ["triggers_replace"], precondition: workspace ? [isApart] : undefined },
  });
}
