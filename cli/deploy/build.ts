/** Builds the app's image on the engine, with the user's own `docker build`. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type Docker from "dockerode";
import { builtImageName, releaseLabels } from "../../stacks/components/app.ts";
import type { StepInput } from "../../stacks/steps.ts";
import { checkBuilder, withDockerCommand } from "../host/engine/docker-command.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { Failure } from "../terminal/failure.ts";

type Input = StepInput<"build">;

/** Keeps a secret named PATH or DOCKER_HOST from steering the command. */
const SECRET_PREFIX = "FIRSTHOP_BUILD_";

export async function build({ docker }: Runtime, input: Input): Promise<void> {
  await checkBuilder();
  const started = performance.now();
  const secrets = Object.entries(input.buildSecrets).map(([name, value]) => [SECRET_PREFIX + name, value]);
  const code = await withDockerCommand(docker, input.logins, (env) =>
    runAloud(buildArguments(input), {
      ...env,
      ...Object.fromEntries(secrets),
      // With an attestation, the same files would give another image each time.
      BUILDX_NO_DEFAULT_ATTESTATIONS: "1",
    }),
  );
  await trimCache(docker, input.cacheMb, performance.now() - started).catch((error: Error) =>
    console.log(`Warning: the build cache could not be trimmed (${error.message.trim()}).`),
  );
  if (code !== 0) throw new Failure("The build failed, as its output above says. No release was started.");
}

function buildArguments({ owner, id, context, dockerfile, target, args, buildSecrets }: Input): string[] {
  const each = (flag: string, values: object) =>
    Object.entries(values).map(([name, value]) => `${flag}=${name}=${value}`);
  return [
    ...["build", "--progress=plain", `--tag=${builtImageName(owner)}:${id}`, `--file=${dockerfile}`],
    ...(target ? [`--target=${target}`] : []),
    ...each("--label", releaseLabels(owner)),
    ...each("--build-arg", args),
    ...Object.keys(buildSecrets).map((name) => `--secret=id=${name},env=${SECRET_PREFIX}${name}`),
    ...["--", context],
  ];
}

/** Line by line through `console.log`, which masks the secrets. */
async function runAloud(args: readonly string[], env: NodeJS.ProcessEnv): Promise<number | null> {
  const child = spawn("docker", args, { env, stdio: ["ignore", "pipe", "pipe"] });
  process.once("exit", () => child.kill());
  for (const input of [child.stdout, child.stderr])
    createInterface({ input }).on("line", (line) => line && console.log(line));
  return (await once(child, "close"))[0];
}

/** Least recently used first, and never what this build used. */
function trimCache(docker: Docker, cacheMb: number, buildMs: number): Promise<unknown> {
  const bytes = String(cacheMb * 2 ** 20);
  const options = {
    all: "true",
    // Docker 28 renamed the first to the second.
    "keep-storage": bytes,
    "reserved-space": bytes,
    filters: JSON.stringify({ until: [`${Math.ceil(buildMs)}ms`] }),
  };
  return new Promise((resolve, reject) =>
    docker.modem.dial(
      { path: "/build/prune?", options, method: "POST", statusCodes: { 200: true, 500: "server error" } },
      (error, result) => (error ? reject(error) : resolve(result)),
    ),
  );
}
