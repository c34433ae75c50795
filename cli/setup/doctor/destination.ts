import type { Environment } from "../../../stacks/description/environment.ts";
import { hostOf } from "../../../stacks/engine/address.ts";
import { currentContext } from "../../../stacks/engine/docker-config.ts";

const THIS_MACHINE = /^(localhost|127\..*|0\.0\.0\.0|\[::1?\])$/i;

/** Only `dev` may land on this machine without saying so. */
export function destinationFaults({ id, isDev, engine }: Environment): string[] {
  if (isDev || engine) return [];
  const dockerContext = currentContext();
  const host = hostOf({ dockerContext });
  const name = /^(ssh|tcp):/.test(host) && URL.parse(host)?.hostname;
  if (dockerContext.problem || (name && !THIS_MACHINE.test(name))) return [];
  const source = process.env.DOCKER_HOST ? "DOCKER_HOST" : `the Docker context "${dockerContext.name}"`;
  return [
    `${id} has no engine, so it would be deployed to this machine, at ${host} (from ${source}). Set its engine: "ssh://user@host", or a "unix://" address if you mean this machine.`,
  ];
}
