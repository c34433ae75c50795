/** A Swarm service in a container's terms, so that each invariant is written once. */
import { blocks, isObject } from "../terraform/templates.ts";

type Block = Readonly<Record<string, unknown>>;

/** Follows nested blocks, each of which Terraform takes as an object or as a list of one. */
export function nested(block: unknown, ...path: string[]): Block {
  return path.reduce<Block>((outer, name) => blocks(outer[name])[0] ?? {}, blocks(block)[0] ?? {});
}

export function asContainer(service: Block): Block {
  const task = nested(service, "task_spec");
  const spec = nested(task, "container_spec");
  const endpoint = nested(service, "endpoint_spec");
  const { env, args, command, labels, healthcheck, hostname, image, mounts } = spec;
  const files = [...blocks(spec.configs), ...blocks(spec.secrets)];
  const replicas = nested(service, "mode", "replicated").replicas ?? 1;
  const sections = [service, task, spec, endpoint];
  return {
    ...service,
    image,
    hostname,
    healthcheck,
    mounts,
    entrypoint: command,
    command: args,
    labels: [service.labels, labels].flat(),
    env: isObject(env) ? Object.entries(env).map(([name, value]) => `${name}=${value}`) : env,
    networks_advanced: task.networks_advanced,
    log_opts: nested(task, "log_driver").options,
    upload: files.map(({ file_name }) => ({ file: file_name })),
    ports:
      typeof endpoint.ports === "string"
        ? endpoint.ports
        : blocks(endpoint.ports).map((port) => ({ ...port, internal: port.target_port })),
    count: Number(service.count ?? 1) * Number(replicas),
    must_run: false,
    dynamic: sections.flatMap(({ dynamic }) => blocks(dynamic)),
  };
}
