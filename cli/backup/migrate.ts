import type Docker from "dockerode";
import { dockerName } from "../../stacks/names.ts";
import { migrate } from "../host/engine/migrate.ts";
import type { Host } from "../host/host.ts";
import { envOf } from "../host/replica.ts";

/**
 * A backup may be older than the release's schema. The image and the secrets are taken from a replica,
 * so this machine needs neither.
 */
export async function migrateLike(replica: Docker.Container, host: Host, lockId: string): Promise<void> {
  const { environment } = host;
  const { migrate: command, entrypoint, capabilities, migrateTimeout, memoryMb, cpus } = environment.app;
  if (!command) return;
  const details = await replica.inspect();
  const { Config, HostConfig, Image, NetworkSettings } = details;
  const { EDGE_SECRET: _, ...env } = envOf(details) as Record<string, string>;
  const migration = {
    image: Image,
    ...{ entrypoint, command, capabilities, cpus },
    env,
    user: Config.User,
    networks: ["data", "outbound", "accessories"]
      .map((key) => dockerName(environment, key))
      .filter((name) => name in NetworkSettings.Networks),
    mounts: (HostConfig.Mounts ?? []).map(({ Source, Target, ReadOnly, VolumeOptions }) => ({
      volume: Source,
      target: Target,
      readOnly: ReadOnly,
      noCopy: VolumeOptions?.NoCopy,
    })),
    readOnly: HostConfig.ReadonlyRootfs ?? true,
    tmpfs: HostConfig.Tmpfs ?? {},
    memoryMb,
    timeoutMs: migrateTimeout,
  };
  await migrate(host.docker, migration, {
    ...host,
    lockId,
    consequence: " on the restored data",
    say: console.error,
  });
}
