import type Docker from "dockerode";
import { describedVariables } from "../../stacks/components/variables.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { KIT_SECRETS } from "../../stacks/description/values.ts";
import { secretNames } from "../../stacks/secrets/names.ts";
import { BUSYBOX, SECRETS_DIRECTORY } from "../../stacks/steps.ts";
import { unlessMissing } from "./engine/connect.ts";
import { exec } from "./engine/exec.ts";
import { envOf } from "./replica.ts";

/** The secrets that a container was given, so that its output can be masked with none on this machine. */
export async function secretsOf(container: Docker.Container, environment: Environment): Promise<string[]> {
  const details = await unlessMissing(container.inspect());
  if (!details) return [];
  const env = envOf(details);
  const described = describedVariables(environment).flatMap(([name, isPlain]) => (isPlain ? [] : [name]));
  const names = [...secretNames(environment), ...described, ...KIT_SECRETS, "VALKEY_URL", "DATABASE_URL"];
  const values = names.flatMap((name) => env[name] ?? []);
  if (env.BETTER_AUTH_SECRET_FILE && details.State.Status === "running") {
    const script = 'for file in "$1"/*; do "$0" cat "$file"; "$0" printf "\\0"; done';
    const files = await exec(container, [BUSYBOX, "sh", "-c", script, BUSYBOX, SECRETS_DIRECTORY]).catch(
      () => {},
    );
    values.push(...(files?.stdout.split("\0") ?? []));
  }
  return values;
}
