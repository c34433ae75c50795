import type Docker from "dockerode";
import { dockerName } from "../../stacks/names.ts";
import { removeContainer } from "../engine/containers.ts";
import { runTask } from "../engine/task.ts";
import { Failure } from "../failure.ts";
import type { Host } from "../host.ts";
import { envOf } from "../operate/replica.ts";
import { say } from "./progress.ts";

const NAME = "restore-migrate";

/**
 * A backup may be older than the release's schema. The image and the secrets are taken from a replica,
 * so this machine needs neither.
 */
export async function migrateLike(replica: Docker.Container, { docker, environment }: Host): Promise<void> {
  const { migrate, migrateTimeout, memoryMb } = environment.app;
  if (!migrate) return;
  const details = await replica.inspect();
  const { Config, HostConfig, Image, NetworkSettings } = details;
  const { EDGE_SECRET: _, ...env } = envOf(details) as Record<string, string>;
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
