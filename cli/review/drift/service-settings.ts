/** A service's settings: the state's spelling of each, beside the engine's. */
import type { Environment } from "../../../stacks/description/environment.ts";
import { nested } from "../../../stacks/invariants/service-view.ts";
import { SHARED_MEMORY } from "../../../stacks/runtimes/spelling.ts";
import { at, blocks } from "../../../stacks/terraform/templates.ts";
import type { Service } from "../../host/swarm/api.ts";
import { type ServiceState, serviceVariables, variablesOf } from "../../project/terraform/deployed.ts";
import type { Mismatch } from "./kinds.ts";
import { compare, variables, words } from "./settings.ts";

type Item = Record<string, unknown>;

const lines = (list: unknown, line: (item: Item) => unknown) => blocks(list).map(line);
const mount = (type: unknown, source: unknown, target: unknown, readOnly: unknown) =>
  `${source || type} at ${target}${readOnly ? " (read-only)" : ""}`;
const port = (external: unknown, internal: unknown, mode: unknown) =>
  `${external} → ${internal} (${mode === "host" ? "host mode" : "routing mesh"})`;
const capabilities = (names: unknown) =>
  [names ?? []].flat().map((name) => String(name).replace(/^CAP_/i, ""));

export function serviceSettings(
  state: ServiceState,
  { Spec }: Service,
  environment: Environment,
): Mismatch[] {
  const [task, Task] = [nested(state, "task_spec"), Spec.TaskTemplate];
  const [spec, Container] = [nested(task, "container_spec"), Task.ContainerSpec];
  const [endpoint, Endpoint] = [nested(state, "endpoint_spec"), nested(Spec, "EndpointSpec")];
  const [limits, Limits] = [nested(task, "resources", "limits"), nested(Task, "Resources", "Limits")];
  const [restart, Restart] = [nested(task, "restart_policy"), nested(Task, "RestartPolicy")];
  const [log, Log] = [nested(task, "log_driver"), nested(Task, "LogDriver")];
  const [placement, Placement] = [nested(task, "placement"), nested(Task, "Placement")];
  const replicas = nested(state, "mode", "replicated").replicas ?? "one per node";
  const shared = blocks(Container.Mounts).find(({ Target }) => Target === SHARED_MEMORY);
  const files = (list: unknown) => lines(list, (file) => at(file, "File", "Name") ?? file.file_name);
  return [
    ...compare([
      ["image", "image", spec.image, Container.Image],
      ["replicas", "replicas", String(replicas), String(Spec.Mode.Replicated?.Replicas ?? "one per node")],
      ["placement", "constraints", placement.constraints, Placement.Constraints],
      ["placement", "most per node", placement.max_replicas, Placement.MaxReplicas],
      [
        "placement",
        "order of an update",
        nested(state, "update_config").order ?? "stop-first",
        at(Spec, "UpdateConfig", "Order") || "stop-first",
      ],
      ["user", "user", spec.user, Container.User],
      ["writable-root", "read-only root", spec.read_only, Container.ReadOnly],
      ["privileges", "added capabilities", capabilities(spec.cap_add), capabilities(Container.CapabilityAdd)],
      [
        "privileges",
        "dropped capabilities",
        capabilities(spec.cap_drop),
        capabilities(Container.CapabilityDrop),
      ],
      ["privileges", "added groups", spec.groups, Container.Groups],
      ["resource-limits", "memory (bytes)", limits.memory_bytes, Limits.MemoryBytes],
      ["resource-limits", "CPUs (billionths)", limits.nano_cpus, Limits.NanoCPUs],
      ["resource-limits", "shared memory (bytes)", 0, at(shared, "TmpfsOptions", "SizeBytes")],
      ["resource-limits", "processes", 0, Limits.Pids],
      ["restart-policy", "restart", restart.condition, Restart.Condition],
      ["restart-policy", "most restarts", restart.max_attempts, Restart.MaxAttempts],
      ["logging", "log driver", log.name, Log.Name],
      ["logging", "log size", at(log.options, "max-size"), at(Log.Options, "max-size")],
      ["name-resolution", "host name", spec.hostname, Container.Hostname],
      ["name-resolution", "endpoint mode", endpoint.mode, Endpoint.Mode],
      [
        "name-resolution",
        "name servers",
        nested(spec, "dns_config").nameservers,
        at(Container, "DNSConfig", "Nameservers"),
      ],
      [
        "name-resolution",
        "host entries",
        lines(spec.hosts, ({ ip, host }) => `${ip} ${host}`),
        Container.Hosts,
      ],
      [
        "published-ports",
        "ports",
        lines(endpoint.ports, (each) => port(each.published_port, each.target_port, each.publish_mode)),
        lines(Endpoint.Ports, (each) => port(each.PublishedPort, each.TargetPort, each.PublishMode)),
      ],
      [
        "mounts",
        "mounts",
        lines(spec.mounts, (each) => mount(each.type, each.source, each.target, each.read_only)),
        lines(Container.Mounts, (each) => mount(each.Type, each.Source, each.Target, each.ReadOnly)),
      ],
      ["container-files", "secrets", files(spec.secrets), files(Container.Secrets)],
      ["container-files", "configs", files(spec.configs), files(Container.Configs)],
    ]),
    ...compare((state.labels ?? []).map(({ label, value }) => ["labels", label, value, Spec.Labels[label]])),
    ...words("command", "entrypoint", spec.command, Container.Command),
    ...words("command", "command", spec.args, Container.Args),
    ...words(
      "health-check",
      "health check",
      nested(spec, "healthcheck").test,
      at(Container, "Healthcheck", "Test"),
    ),
    ...variables(serviceVariables(state), variablesOf(Container.Env), environment),
  ];
}
