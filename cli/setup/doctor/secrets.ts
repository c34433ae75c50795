import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../../../stacks/description/environment.ts";
import { generatedFile, importedFile } from "../../../stacks/secrets/files.ts";
import { secretNames, secretRequirement } from "../../../stacks/secrets/names.ts";
import { readJson } from "../../project/project.ts";
import { type Check, verdict } from "./check.ts";

/** Looks where Terraform will, in the same order. The project must have been synthesized. */
export function checkSecrets(root: string, environment: Environment): Check {
  const { id, isDev, secretsFile } = environment;
  const files = [...(secretsFile ? [importedFile(id)] : []), ...(isDev ? [generatedFile(id)] : [])]
    .map((file) => join(root, file))
    .filter(existsSync)
    .map((path) => readJson<Record<string, string>>(path));
  const names = secretNames(environment);
  const faults = names.flatMap((name) => {
    const value = [process.env[`TF_VAR_${name}`], ...files.map((file) => file[name])].find(Boolean) ?? "";
    const { least, message } = secretRequirement(environment, name);
    return value.length < least ? [message] : [];
  });
  return verdict("Secrets", faults, names.length > 0 ? `all ${names.length} are set` : "none is needed");
}
