/** A service on a swarm: how it fares, and its shape in the state and on the engine. */
import { isEdge } from "../../../stacks/components/index.ts";
import { edgeCount } from "../../../stacks/description/swarm-conflicts.ts";
import { nested } from "../../../stacks/invariants/service-view.ts";
import { SHARED_MEMORY } from "../../../stacks/runtimes/spelling.ts";
import { at, blocks, isObject } from "../../../stacks/terraform/templates.ts";
import {
  type Deployed,
  labelsInState,
  nameOfNetwork,
  roleInState,
  type UnitState,
  variablesInState,
  variablesOf,
} from "../../project/terraform/deployed.ts";
import { type Mismatch, mismatch } from "./kinds.ts";
import type { LiveService } from "./live.ts";
import { mountLine, type Shape, shapeDrift } from "./settings.ts";

/** Where the provider's name for a setting is not the engine's in snake case. */
const RENAMED: Readonly<Record<string, string>> = {
  TaskTemplate: "task_spec",
  Networks: "networks_advanced",
  CapabilityAdd: "cap_add",
  CapabilityDrop: "cap_drop",
  DNSConfig: "dns_config",
  NanoCPUs: "nano_cpus",
};

export function* serviceDrift(
  state: UnitState,
  live: LiveService | undefined,
  deployed: Deployed,
): Generator<Mismatch> {
  if (!live) return yield mismatch("service-missing", "service", "present", "missing");
  const { service, alive, fault, containers } = live;
  if (service.ID !== state.id) yield mismatch("service-replaced", "ID", state.id, service.ID);
  const expected = {
    ...shapeOf(state, deployed),
    env: variablesInState(state),
    labels: labelsInState(state),
  };
  const actual = {
    ...shapeOf(respelled(service.Spec), deployed),
    env: variablesOf(service.Spec.TaskTemplate.ContainerSpec.Env),
    labels: service.Spec.Labels,
    taskNetworks: (expected.networks.size > 0 ? containers : []).map(({ info }) =>
      Object.keys(info.NetworkSettings.Networks),
    ),
  };
  yield* shapeDrift(expected, actual, deployed);

  const edges = isEdge(roleInState(state)) ? edgeCount(deployed.environment) : 1;
  const wanted = service.Spec.Mode.Replicated?.Replicas ?? edges;
  if (alive < wanted)
    yield mismatch("container-missing", "running tasks", wanted, fault ? `${alive} (${fault})` : alive);
  for (const { info } of containers.filter((each) => each.info.State.Paused))
    yield mismatch("container-paused", info.Name.slice(1), "running", "paused");
}

/** The engine's account of a service, in the provider's names. */
function respelled(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(respelled);
  if (!isObject(value)) return value;
  const name = (key: string) => RENAMED[key] ?? key.replace(/(?<=[a-z])(?=[A-Z])/g, "_").toLowerCase();
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [name(key), respelled(inner)]));
}

function shapeOf(service: unknown, deployed: Deployed): Omit<Shape, "env" | "labels"> {
  const task = nested(service, "task_spec");
  const { mounts, hosts, ...spec } = nested(task, "container_spec");
  const endpoint = nested(service, "endpoint_spec");
  const restart = nested(task, "restart_policy");
  const log = nested(task, "log_driver");
  const shared = blocks(mounts).find(({ target }) => target === SHARED_MEMORY);
  const files = (list: unknown) => blocks(list).map((each) => each.file_name ?? at(each, "file", "name"));
  return {
    ...spec,
    ...nested(task, "placement"),
    pids: 0,
    ...nested(task, "resources", "limits"),
    replicas: String(nested(service, "mode", "replicated").replicas ?? "one per node"),
    order: nested(service, "update_config").order || "stop-first",
    group_add: spec.groups,
    shm_bytes: at(shared, "tmpfs_options", "size_bytes") ?? 0,
    restart: restart.condition,
    max_attempts: restart.max_attempts,
    log_driver: log.name,
    log_size: at(log.options, "max-size"),
    task_hostname: spec.hostname,
    endpoint_mode: endpoint.mode,
    dns: nested(spec, "dns_config").nameservers,
    hosts: [hosts ?? []].flat().map((each) => (isObject(each) ? `${each.ip} ${each.host}` : each)),
    ports: blocks(endpoint.ports).map(
      ({ published_port, target_port, publish_mode }) =>
        `${published_port} → ${target_port} (${publish_mode === "host" ? "host mode" : "routing mesh"})`,
    ),
    task_mounts: blocks(mounts).map((each) =>
      mountLine(each.source || each.type, each.target, each.read_only),
    ),
    secrets: files(spec.secrets),
    configs: files(spec.configs),
    entrypoint: spec.command,
    command: spec.args,
    health_test: nested(spec, "healthcheck").test,
    networks: new Map(
      blocks(task.networks_advanced).map(({ name, target, aliases }) => {
        const id = String(name ?? target);
        return [nameOfNetwork(deployed, id) ?? id, aliases];
      }),
    ),
  };
}
