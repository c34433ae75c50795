import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../../../stacks/description/environment.ts";
import { generatedFile, importedFile } from "../../../stacks/secrets/files.ts";
import { secretNames, secretRequirement } from "../../../stacks/secrets/names.ts";
import { readJson } from "../../project/project.ts";
import { type Check, verdict } from "./check.ts";

/** Looks where Terraform will, in the same order. The project must have been synthesized. */
export function secretReader(
  root: string,
  { id, isDev, secretsFile }: Environment,
): (name: string) => string {
  const files = [...(secretsFile ? [importedFile(id)] : []), ...(isDev ? [generatedFile(id)] : [])]
    .map((file) => join(root, file))
    .filter(existsSync)
    .map((path) => readJson<Record<string, string>>(path));
  return (name) => [process.env[`TF_VAR_${name}`], ...files.map((file) => file[name])].find(Boolean) ?? "";
}

export function checkSecrets(root: string, environment: Environment): Check {
  const [names, secret] = [secretNames(environment), secretReader(root, environment)];
  const faults = names.flatMap((name) => {
    const { least, message } = secretRequirement(environment, name);
    return secret(name).length < least ? [message] : [];
  });
  return verdict("Secrets", faults, names.length > 0 ? `all ${names.length} are set` : "none is needed");
}
