import type Docker from "dockerode";
import { dockerName } from "../../stacks/names.ts";
import { secretNames } from "../../stacks/secrets/names.ts";
import { removeContainer } from "../engine/containers.ts";
import { runTask } from "../engine/task.ts";
import { Failure } from "../failure.ts";
import type { Host } from "../host.ts";
import { masker } from "../mask.ts";
import { say } from "./progress.ts";

const NAME = "restore-migrate";

/**
 * A backup may be older than the release's schema. The image and the secrets are taken from a replica,
 * so this machine needs neither.
 */
export async function migrateLike(replica: Docker.Container, { docker, environment }: Host): Promise<void> {
  const { migrate, migrateTimeout, memoryMb } = environment.app;
  if (!migrate) return;
  const { Config, HostConfig, Image, NetworkSettings } = await replica.inspect();
  const { EDGE_SECRET: _, ...env } = envOf(Config.Env);
  // A killed restore leaves its migration behind.
  await removeContainer(docker.getContainer(dockerName(environment, NAME)));
  say(`Migrating: ${migrate.join(" ")}`);
  const { code, output } = await runTask(
    docker,
    { owner: environment, toolsImage: Image },
    {
      name: NAME,
      command: migrate,
      env,
      user: Config.User,
      networks: ["data", "outbound"]
        .map((key) => dockerName(environment, key))
        .filter((name) => name in NetworkSettings.Networks),
      mounts: HostConfig.Mounts?.map(({ Source, Target, ReadOnly }) => ({
        volume: Source,
        target: Target,
        readOnly: ReadOnly,
      })),
      readOnly: HostConfig.ReadonlyRootfs,
      tmpfs: HostConfig.Tmpfs,
      memoryMb,
      timeoutMs: migrateTimeout,
    },
  );
  if (code === 0) return;
  const fault = code === undefined ? "ran past app.migrateTimeout" : `exited with ${code}`;
  throw new Failure(`The migration ${fault} on the restored data. Its last lines:\n${output}`);
}

function envOf(entries: readonly string[]): Record<string, string> {
  return Object.fromEntries(entries.map((entry) => entry.split(/=(.*)/s, 2)));
}

/** Hides the secrets that a replica holds, for output that the app wrote. */
export async function maskerOf(
  replica: Docker.Container,
  { environment }: Host,
): Promise<(text: string) => string> {
  const env = envOf((await replica.inspect()).Config.Env);
  return masker(secretNames(environment).flatMap((name) => env[name] ?? []));
}
