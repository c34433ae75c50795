import { networkName } from "../../stacks/names.ts";
import { migrate } from "../host/engine/migrate.ts";
import type { Host } from "../host/host.ts";
import type { Blueprint } from "../host/runtimes/runtime.ts";

/**
 * A backup may be older than the release's schema. The image and the secrets are the deployed app's,
 * so this machine needs neither.
 */
export async function migrateLike(app: Blueprint, host: Host, lockId: string): Promise<void> {
  const { environment } = host;
  const { migrate: command, entrypoint, capabilities, migrateTimeout, memoryMb, cpus } = environment.app;
  if (!command) return;
  const { EDGE_SECRET: _, ...env } = app.env;
  const migration = {
    ...{ ...app, entrypoint, command, capabilities, cpus, env, memoryMb },
    networks: (["data", "outbound", "accessories"] as const)
      .map((key) => networkName(environment, key))
      .filter((name) => app.networks.includes(name)),
    timeoutMs: migrateTimeout,
  };
  await migrate(host.runtime.docker, migration, {
    ...host,
    lockId,
    consequence: " on the restored data",
    say: console.error,
  });
}
