import { Construct, DataResource, TerraformVariable } from "../cdktf.ts";
import type { Environment } from "../description/environment.ts";
import { PREVIEW_RESOURCE, workspaceOf } from "../previews/identity.ts";
import { addressed, fromStack, local } from "../terraform/elements.ts";
import { expression, literal } from "../terraform/templates.ts";
import { generateSecrets, importSecrets } from "./files.ts";
import { madeUpSecretNames, randomSecretNames, secret, secretNames, secretRequirement } from "./names.ts";

/** The local that holds the largest secret's length where the secrets do not fit, and otherwise -1. */
export const OVERSIZED_SECRET = "secret_oversized";

/** One sensitive variable per secret. A variable wins over the dotenv file, and that over dev's own. */
export class Secrets extends Construct {
  constructor(scope: Construct, environment: Environment) {
    super(scope, "secrets");
    const { id, secretsFile, isDev } = environment;
    const madeUp = madeUpSecretNames(environment);
    if (environment.preview) makeUp(this, environment, madeUp);
    const names = secretNames(environment).filter((name) => !madeUp.includes(name));
    const files = [
      ...(secretsFile ? [importSecrets(id, secretsFile, names)] : []),
      ...(isDev ? [generateSecrets(id, randomSecretNames(environment))] : []),
    ];

    for (const name of names) {
      addressed(new TerraformVariable(this, name, { type: "string", sensitive: true, default: "" }));
      const sources = files.map((file) => `try(jsondecode(file("${fromStack(this, file)}")).${name}, "")`);
      const first = `try(coalesce(${[`var.${name}`, ...sources].join(", ")}), "")`;
      local(this, `secret_${name}`, expression(`sensitive(${first})`));
    }

    const precondition = names.flatMap((name) => {
      const { least, message } = secretRequirement(environment, name);
      const length = `length(${secret(name)})`;
      return [
        { condition: expression(`${length} >= ${least}`), errorMessage: literal(message) },
        {
          condition: expression(`${length} != local.${OVERSIZED_SECRET}`),
          errorMessage: `The secrets are too large, and ${name} is the largest. A deploy's step gets them all in one variable, with the routes or the migration's variables, and Linux allows that 128 kB. app.migrate and app.secretsAsFiles each count a secret twice. Shorten it, or have the app fetch it.`,
        },
      ];
    });
    new DataResource(this, "secrets", { lifecycle: { precondition } });
  }
}

/**
 * A preview's secrets come from a seed that its first deploy draws and its state keeps, so every machine gets the same.
 * They have no variable, and so no TF_VAR_ can take their place.
 */
function makeUp(scope: Construct, environment: Environment, names: readonly string[]): void {
  const { id, name, engine } = environment;
  const workspace = workspaceOf(environment);
  const isApart = {
    condition: expression(`terraform.workspace == "${workspace}"`),
    errorMessage: `This is not the state of ${id}. Deploy it with "firsthop preview up".`,
  };
  new DataResource(scope, PREVIEW_RESOURCE, {
    input: { id, name, engine: engine && literal(engine) },
    triggersReplace: { seed: expression('sensitive(join("", [uuid(), uuid()]))') },
    lifecycle: { ignoreChanges: ["triggers_replace"], precondition: workspace ? [isApart] : undefined },
  });
  const seed = `terraform_data.${PREVIEW_RESOURCE}.triggers_replace.seed`;
  for (const each of names)
    local(scope, `secret_${each}`, expression(`sensitive(sha256(join("/", [${seed}, "${each}"])))`));
}
