import type Docker from "dockerode";
import { secretVariableNames } from "../../stacks/components/variables.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { BUSYBOX, SECRETS_DIRECTORY } from "../../stacks/steps.ts";
import { unlessMissing } from "./engine/connect.ts";
import { execOrFail } from "./engine/exec.ts";
import { getFiles } from "./engine/tar.ts";
import { envOf } from "./replica.ts";

/** The secrets that a container was given, so that its output can be masked with none on this machine. */
export function secretsOf(container: Docker.Container, environment: Environment): Promise<string[]> {
  return secretsIn(container, secretVariableNames(environment));
}

export async function secretsIn(
  container: Docker.Container,
  variables: readonly string[],
): Promise<string[]> {
  const details = await unlessMissing(container.inspect());
  if (!details) return [];
  const env = envOf(details);
  const files = env.BETTER_AUTH_SECRET_FILE ? await secretFiles(container) : [];
  return [...variables.flatMap((name) => env[name] ?? []), ...files];
}

/** A swarm's are there only while it runs. A stopped container's are still on their volume. */
async function secretFiles(container: Docker.Container): Promise<string[]> {
  const script = 'for file in "$1"/*; do "$0" cat "$file"; "$0" printf "\\0"; done';
  return execOrFail(container, [BUSYBOX, "sh", "-c", script, BUSYBOX, SECRETS_DIRECTORY])
    .then((files) => files.split("\0"))
    .catch(async () => (await getFiles(container, SECRETS_DIRECTORY)).map(String))
    .catch(() => []);
}
