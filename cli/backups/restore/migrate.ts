import type { Environment } from "../../../stacks/description/environment.ts";
import { networkName } from "../../../stacks/names.ts";
import type { Migration } from "../../../stacks/steps.ts";
import type { Blueprint } from "../../host/runtimes/runtime.ts";

export const ON_RESTORED_DATA = " on the restored data";

/**
 * A backup may be older than the release's schema. The image and the secrets are the deployed app's,
 * so this machine needs neither.
 */
export function migrationLike(app: Blueprint, environment: Environment): Migration | undefined {
  if (!environment.app?.migrate) return undefined;
  const { migrate: command, entrypoint, capabilities, migrateTimeout, memoryMb, cpus } = environment.app;
  const { EDGE_SECRET: _, ...env } = app.env;
  const networks = (["data", "outbound", "accessories"] as const)
    .map((key) => networkName(environment, key))
    .filter((name) => app.networks.includes(name));
  const { healthCommand: _check, ...like } = app;
  return {
    ...like,
    entrypoint,
    command,
    capabilities,
    cpus,
    env,
    memoryMb,
    networks,
    timeoutMs: migrateTimeout,
  };
}
