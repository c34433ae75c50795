import type { Environment } from "../../../stacks/description/environment.ts";
import { generatedSecretNames, secretNames, secretRequirement } from "../../../stacks/secrets/names.ts";
import { secretReader } from "../../secrets/read.ts";
import { type Check, verdict } from "./check.ts";

export function checkSecrets(root: string, environment: Environment): Check {
  const names = secretNames(environment);
  const secret = secretReader(root, environment);
  const faults = names.flatMap((name) => {
    const { least, message } = secretRequirement(environment, name);
    if (!secret(name) && generatedSecretNames(environment).includes(name)) return [];
    return secret(name).length < least ? [message] : [];
  });
  return verdict(
    "Secrets",
    faults,
    names.length > 0 ? `all ${names.length} are set or generated` : "none is needed",
  );
}
