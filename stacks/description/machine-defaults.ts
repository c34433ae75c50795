import { isObject } from "../terraform/templates.ts";

/** `dev` runs on each developer's machine, so variables may fill in what its description leaves open. */
export function withMachineDefaults(description: unknown, env: NodeJS.ProcessEnv): unknown {
  const port = env.FIRSTHOP_DEV_PORT?.trim();
  const defaults = {
    address: env.FIRSTHOP_DEV_ADDRESS,
    ports: { http: port && (Number(port) || port) },
    edge: { image: env.FIRSTHOP_TRAEFIK_IMAGE },
    valkey: { image: env.FIRSTHOP_VALKEY_IMAGE },
    postgres: { image: env.FIRSTHOP_POSTGRES_IMAGE },
    ...(isObject(description) &&
      isObject(description.backups) && { backups: { image: env.FIRSTHOP_RESTIC_IMAGE } }),
    agent: { image: env.FIRSTHOP_NODE_IMAGE },
    toolsImage: env.FIRSTHOP_BUSYBOX_IMAGE,
  };
  return filled(description, defaults);
}

function filled(given: unknown, defaults: unknown): unknown {
  if (!isObject(defaults)) return given === undefined ? defaults || undefined : given;
  const section = given === undefined ? {} : given;
  if (!isObject(section)) return section;
  const entries = Object.entries(defaults).map(([key, value]) => [key, filled(section[key], value)]);
  return { ...section, ...Object.fromEntries(entries) };
}
