import { Construct, DataResource, TerraformVariable } from "../cdktf.ts";
import type { Environment } from "../description/environment.ts";
import { addressed, expression, fromStack, literal, local } from "../hcl.ts";
import { generateSecrets, importSecrets } from "./files.ts";

const LEAST_RANDOM_LENGTH = 32;

/** The secrets that only firsthop's own containers know, so any random text will do. */
export function randomSecretNames({ postgres }: Environment): string[] {
  const shared = ["VALKEY_PASSWORD", "RATE_LIMIT_SECRET", "BETTER_AUTH_SECRET", "EDGE_SECRET"];
  return typeof postgres === "object" ? [...shared, "POSTGRES_PASSWORD"] : shared;
}

export function secretNames(environment: Environment): string[] {
  const { app, postgres, registries, tls } = environment;
  const names = [
    ...randomSecretNames(environment),
    ...(postgres === "external" ? ["DATABASE_URL"] : []),
    ...(tls && tls.certificate === "own" ? ["TLS_CERTIFICATE", "TLS_KEY"] : []),
    ...(tls === false ? [] : (tls.dns?.secrets ?? [])),
    ...registries.map(({ passwordSecret }) => passwordSecret),
    ...app.secrets,
  ];
  return [...new Set(names)];
}

/** The Terraform expression for a secret's value. */
export function secret(name: string): string {
  return `local.secret_${name}`;
}

/** One sensitive variable per secret. A variable wins over the dotenv file, and that over dev's own. */
export class Secrets extends Construct {
  constructor(scope: Construct, environment: Environment) {
    super(scope, "secrets");
    const { id, secretsFile, isDev } = environment;
    const names = secretNames(environment);
    const random = randomSecretNames(environment);
    const files = [
      ...(secretsFile ? [importSecrets(id, secretsFile, names)] : []),
      ...(isDev ? [generateSecrets(id, random)] : []),
    ];

    for (const name of names) {
      addressed(new TerraformVariable(this, name, { type: "string", sensitive: true, default: "" }));
      const sources = files.map((file) => `try(jsondecode(file("${fromStack(this, file)}")).${name}, "")`);
      const first = `try(coalesce(${[`var.${name}`, ...sources].join(", ")}), "")`;
      local(this, `secret_${name}`, expression(`sensitive(${first})`));
    }

    const precondition = names.map((name) => {
      const where = `Set TF_VAR_${name}, or put ${name} in ${secretsFile ?? "the environment's secretsFile"}.`;
      const [least, fault] = random.includes(name)
        ? [
            LEAST_RANDOM_LENGTH,
            `is missing or under ${LEAST_RANDOM_LENGTH} characters (make one with: openssl rand -hex 32)`,
          ]
        : [1, "is missing"];
      return {
        condition: expression(`length(${secret(name)}) >= ${least}`),
        errorMessage: literal(`The secret ${name} ${fault}. ${where}`),
      };
    });
    addressed(new DataResource(this, "secrets", { lifecycle: { precondition } }));
  }
}
