/** The secrets that this machine gives an environment. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../../stacks/description/environment.ts";
import { isKnownPublic, registryFor } from "../../stacks/description/images.ts";
import { runSecretsCommand } from "../../stacks/secrets/command.ts";
import { pickSecrets } from "../../stacks/secrets/dotenv.ts";
import { secretFilesOf } from "../../stacks/secrets/files.ts";
import { madeUpSecretNames, secretNames } from "../../stacks/secrets/names.ts";
import { readJson } from "../project/app.ts";
import { without } from "../review/differences.ts";
import { Failure } from "../terminal/failure.ts";

export type Variables = Readonly<Record<string, string | undefined>>;
/** Gives "" for one that is not given. */
export type SecretReader = (name: string) => string;

/** Looks where Terraform will, in the same order. The project must have been synthesized. */
export function secretReader(
  root: string,
  environment: Environment,
  variables: Variables = process.env,
): SecretReader {
  const files = secretFilesOf(environment)
    .map((file) => join(root, file))
    .filter(existsSync)
    .map((path) => readJson<Record<string, string>>(path));
  return (name) => [variables[`TF_VAR_${name}`], ...files.map((file) => file[name])].find(Boolean) ?? "";
}

/** Runs `secretsCommand`, if there is one. Terraform gets the values as variables, so they are written to no file. */
export function loadSecrets(root: string, environment: Environment): void {
  if (!environment.secretsCommand) return;
  const { values, fault } = runSecretsCommand(environment.id, environment.secretsCommand, root);
  if (!values) throw new Failure(fault);
  const names = without(secretNames(environment), madeUpSecretNames(environment));
  for (const [name, value] of Object.entries(pickSecrets(values, names)))
    if (value) process.env[`TF_VAR_${name}`] ||= value;
}

/** The login in `registries` that an image is pulled with, if any. */
export function registryLogin({ registries }: Environment, image: string, secret: SecretReader) {
  const registry = isKnownPublic(image) ? undefined : registryFor(registries, image);
  const password = registry && secret(registry.passwordSecret);
  return password ? { username: registry.username, password } : undefined;
}
