/** Builds the app's image on the host's engine or on this machine's, with the user's own `docker build`. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type Docker from "dockerode";
import { builtImageName, releaseLabels } from "../../stacks/components/app.ts";
import type { StepInput } from "../../stacks/steps.ts";
import { boundBuild } from "../builds/bounds.ts";
import { currentSignal } from "../host/engine/abort.ts";
import { unlessStatus } from "../host/engine/connect.ts";
import { checkBuilder, withDockerCommand } from "../host/engine/docker-command.ts";
import { request } from "../host/engine/images.ts";
import { platformName, platformOf } from "../host/engine/platform.ts";
import { Failure } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";
import type { Deploy } from "./deploy.ts";
import { checkRoom } from "./room.ts";
import { deliver, findOwnImage, ownEngine } from "./send.ts";

type Input = StepInput<"build">;

/** Keeps a secret named PATH or DOCKER_HOST from steering the command. */
const SECRET_PREFIX = "FIRSTHOP_BUILD_";

/** The workflows set it. It is no part of the stack, so plans and other machines' deploys see no difference. */
const SEND_VARIABLE = "FIRSTHOP_SEND";

/** What BuildKit, a shell, npm or V8 says of a process that ran out of memory. */
const OUT_OF_MEMORY = /exit code: 137|SIGKILL|\bKilled\b|cannot allocate memory|out of memory/i;

class OutOfMemory extends Failure {}

export async function build(deploy: Deploy, given: Input): Promise<void> {
  await checkBuilder();
  const input = { ...given, context: deploy.path(given.context), dockerfile: deploy.path(given.dockerfile) };
  const sends = input.sends || /^(1|true)$/i.test(deploy.variables[SEND_VARIABLE]?.trim() ?? "");
  await (sends ? buildAndSend(deploy, input) : buildOnHost(deploy, input));
}

async function buildOnHost(deploy: Deploy, input: Input): Promise<void> {
  const { docker } = deploy;
  const repo = builtImageName(input.owner);
  const [last] = await docker.listImages({ filters: { reference: [repo] } });
  await checkRoom(deploy, { bytes: last?.Size ?? 0, purpose: "for an image like the last" });
  const started = performance.now();
  const memoryMb = deploy.environment.app?.build?.memoryMb;
  const bounds = boundBuild(docker, input, memoryMb);
  const [built] = await Promise.allSettled([
    runBuild(docker, input, [`--tag=${repo}:${input.id}`, ...bounds.flags]),
  ]);
  const [limitMb] = await Promise.all([
    bounds.end(),
    trimCache(docker, input.cacheMb, performance.now() - started).catch((error: Error) =>
      log(`Warning: the build cache could not be trimmed (${error.message.trim()}).`),
    ),
  ]);
  if (built.status === "fulfilled") return;
  if (!(built.reason instanceof OutOfMemory && limitMb)) throw built.reason;
  const [limit, fix] = memoryMb
    ? ["app.build.memoryMb", "raise the limit"]
    : ["what the host can spare", "give the host more memory or swap"];
  throw new Failure(
    `The build ran out of memory: a step may take ${limitMb} MB, which is ${limit}. No release was started. Build on this machine with app.send, or ${fix}.`,
  );
}

/** This machine keeps its build cache, which is the user's own to trim, and not the image. */
async function buildAndSend(deploy: Deploy, input: Input): Promise<void> {
  const { docker } = deploy;
  const [own, platform] = await Promise.all([ownEngine(), platformOf(docker), checkRoom(deploy)]);
  // Not the host's tag, as the two engines may be one.
  const name = `${builtImageName(input.owner)}-outgoing:${input.id}`;
  await runBuild(own, input, [`--tag=${name}`, `--platform=${platformName(platform)}`]);
  try {
    await deliver(deploy, input, "the built image", await findOwnImage(docker, name, own));
  } finally {
    await own.getImage(name).remove().catch(unlessStatus(404, 409));
  }
}

async function runBuild(builder: Docker, input: Input, flags: readonly string[]): Promise<void> {
  const secrets = Object.entries(input.buildSecrets).map(([name, value]) => [SECRET_PREFIX + name, value]);
  const { code, isOutOfMemory } = await withDockerCommand(builder, input.logins, (env) =>
    runAloud(["build", ...flags, ...buildArguments(input)], {
      ...env,
      ...Object.fromEntries(secrets),
      // With an attestation, the same files would give another image each time.
      BUILDX_NO_DEFAULT_ATTESTATIONS: "1",
    }),
  );
  if (code === 0) return;
  const message = "The build failed, as its output above says. No release was started.";
  throw isOutOfMemory ? new OutOfMemory(message) : new Failure(message);
}

function buildArguments({ owner, context, dockerfile, target, args, buildSecrets }: Input): string[] {
  const each = (flag: string, values: object) =>
    Object.entries(values).map(([name, value]) => `${flag}=${name}=${value}`);
  return [
    ...["--progress=plain", `--file=${dockerfile}`],
    ...(target ? [`--target=${target}`] : []),
    ...each("--label", releaseLabels(owner)),
    ...each("--build-arg", args),
    ...Object.keys(buildSecrets).map((name) => `--secret=id=${name},env=${SECRET_PREFIX}${name}`),
    ...["--", context],
  ];
}

/** Line by line through the step's log, which masks the secrets. */
async function runAloud(args: readonly string[], env: NodeJS.ProcessEnv) {
  const child = spawn("docker", args, { env, signal: currentSignal(), stdio: ["ignore", "pipe", "pipe"] });
  let isOutOfMemory = false;
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on("line", (line) => {
      isOutOfMemory ||= OUT_OF_MEMORY.test(line);
      if (line) log(line);
    });
  }
  const [code] = await once(child, "close");
  return { code: code as number | null, isOutOfMemory };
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
  return request(docker, { path: "/build/prune?", options, method: "POST" });
}
