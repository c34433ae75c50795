/** A container's settings: the state's spelling of each, beside the engine's. */
import { isDeepStrictEqual } from "node:util";
import type { Environment } from "../../../stacks/description/environment.ts";
import { dockerName } from "../../../stacks/names.ts";
import { at } from "../../../stacks/terraform/templates.ts";
import { EDGE } from "../../../traefik/layout.ts";
import { type ContainerState, isPlainVariable, variablesOf } from "../../project/terraform/deployed.ts";
import { HIDDEN, hideLikelySecrets } from "../../terminal/mask.ts";
import { without } from "../differences.ts";
import { type Kind, type Mismatch, mismatch } from "./kinds.ts";
import type { LiveContainer } from "./live.ts";

export type Row = [kind: Kind, what: string, expected: unknown, actual: unknown];

const megabytes = (bytes = 0) => (bytes > 0 ? Math.floor(bytes / 2 ** 20) : bytes);

/** Unset, zero, false and empty all mean the default. */
export function compare(rows: readonly Row[]): Mismatch[] {
  const plain = (value: unknown) =>
    Array.isArray(value) ? (value.length ? value.toSorted() : "") : value || "";
  return rows
    .filter(([, , expected, actual]) => !isDeepStrictEqual(plain(expected), plain(actual)))
    .map((row) => mismatch(...row));
}

/** What `docker update` can change. */
export function updatableSettings(
  state: ContainerState,
  { info: { HostConfig: host } }: LiveContainer,
): Mismatch[] {
  return compare([
    ["restart-policy", "restart", state.restart || "no", host.RestartPolicy?.Name || "no"],
    ["resource-limits", "memory (MB)", state.memory, megabytes(host.Memory)],
    ["resource-limits", "memory and swap (MB)", state.memory_swap, megabytes(host.MemorySwap)],
    ["resource-limits", "reserved memory (MB)", state.memory_reservation, megabytes(host.MemoryReservation)],
    ["resource-limits", "CPUs", Number(state.cpus), (host.NanoCpus ?? 0) / 1e9],
    ["resource-limits", "CPU quota", state.cpu_quota, host.CpuQuota],
    ["resource-limits", "CPU shares", state.cpu_shares, host.CpuShares],
    ["resource-limits", "CPU set", state.cpu_set, host.CpusetCpus],
    ["resource-limits", "processes", 0, Math.max(0, host.PidsLimit ?? 0)],
  ]);
}

/** What is set when a container is created. */
export function fixedSettings(
  state: ContainerState,
  live: LiveContainer,
  environment: Environment,
): Mismatch[] {
  const { Config: config, HostConfig: host, Image } = live.info;
  const capabilities = (names: readonly string[] | null | undefined) =>
    (names ?? []).map((name) => name.toUpperCase().replace(/^CAP_/, ""));
  const [granted] = state.capabilities ?? [];
  const [health] = state.healthcheck ?? [];
  return [
    ...compare([
      ["image", "image", state.image, state.image === config.Image ? state.image : Image],
      ["user", "user", state.user || live.image?.User, config.User || live.image?.User],
      ["writable-root", "read-only root", state.read_only, host.ReadonlyRootfs],
      ["privileges", "privileged", state.privileged, host.Privileged],
      ["privileges", "added capabilities", capabilities(granted?.add), capabilities(host.CapAdd)],
      ["privileges", "dropped capabilities", capabilities(granted?.drop), capabilities(host.CapDrop)],
      ["privileges", "security options", state.security_opts, host.SecurityOpt],
      ["privileges", "process namespace", state.pid_mode, host.PidMode],
      ["privileges", "IPC namespace", state.ipc_mode, host.IpcMode],
      ["privileges", "user namespace", state.userns_mode, host.UsernsMode],
      ["privileges", "added groups", state.group_add, host.GroupAdd],
      [
        "privileges",
        "devices",
        state.devices?.map(({ host_path }) => host_path),
        host.Devices?.map((device: { PathOnHost: string }) => device.PathOnHost),
      ],
      ["resource-limits", "shared memory (MB)", state.shm_size, megabytes(host.ShmSize)],
      ["logging", "log driver", state.log_driver, host.LogConfig?.Type],
      ["logging", "log size", at(state.log_opts, "max-size"), host.LogConfig?.Config?.["max-size"]],
      ["name-resolution", "name servers", state.dns, host.Dns],
      [
        "name-resolution",
        "host entries",
        state.host?.map((each) => `${each.host}:${each.ip}`),
        host.ExtraHosts,
      ],
      ["published-ports", "all ports published", state.publish_all_ports, host.PublishAllPorts],
      ports(state, live, environment),
      mounts(state, live),
    ]),
    ...words("command", "entrypoint", state.entrypoint, config.Entrypoint),
    ...words("command", "command", state.command, config.Cmd),
    ...(health ? words("health-check", "health check", health.test, config.Healthcheck?.Test) : []),
    ...variables(
      variablesOf([...(live.image?.Env ?? []), ...(state.env ?? [])]),
      variablesOf(config.Env),
      environment,
    ),
    ...labels(state, live),
  ];
}

function ports(state: ContainerState, { info }: LiveContainer, environment: Environment): Row {
  // A deploy that finds the edge stopped starts it, and records no ports for it.
  const wereLost = !state.ports?.length && state.name === dockerName(environment, "edge");
  const expected = wereLost ? edgePorts(environment) : state.ports;
  const bindings: Record<string, { HostIp?: string; HostPort?: string }[] | null> =
    info.HostConfig.PortBindings ?? {};
  return [
    "published-ports",
    "ports",
    expected?.map(({ ip, external, internal, protocol }) => `${ip}:${external} → ${internal}/${protocol}`),
    Object.entries(bindings).flatMap(([port, hosts]) =>
      (hosts ?? []).map(({ HostIp, HostPort }) => `${HostIp || "0.0.0.0"}:${HostPort} → ${port}`),
    ),
  ];
}

function edgePorts({ address, ipv6, ports, tls }: Environment): ContainerState["ports"] {
  const listeners = [
    [ports.http, EDGE.httpPort] as const,
    ...(tls ? [[ports.https, EDGE.httpsPort] as const] : []),
  ];
  return (ipv6 ? [address, "::"] : [address]).flatMap((ip) =>
    listeners.map(([external, internal]) => ({ ip, external, internal, protocol: "tcp" })),
  );
}

function mounts(state: ContainerState, { info, image }: LiveContainer): Row {
  const line = (source: string | undefined, target: string, readOnly: unknown) =>
    `${source || "tmpfs"} at ${target}${readOnly ? " (read-only)" : ""}`;
  const inMemory = (paths: unknown) => Object.keys(paths ?? {}).map((path) => line("", path, false));
  const expected = [
    ...(state.mounts ?? []).map(({ source, target, read_only }) => line(source, target, read_only)),
    ...(state.volumes ?? []).map((each) =>
      line(each.volume_name || each.host_path, each.container_path, each.read_only),
    ),
    ...inMemory(state.tmpfs),
  ];
  // The engine makes a nameless volume for each that the image declares.
  const asked = info.Mounts.filter(
    ({ Name = "", Destination }) => !(/^[0-9a-f]{64}$/.test(Name) && image?.Volumes?.[Destination]),
  );
  const actual = [
    ...asked.map(({ Name, Source, Destination, RW }) => line(Name || Source, Destination, !RW)),
    ...inMemory(info.HostConfig.Tmpfs),
  ];
  return ["mounts", "mounts", without(expected, actual), without(actual, expected)];
}

/** Shows only the words that differ, since Traefik has dozens. */
export function words(kind: Kind, what: string, expected: unknown, actual: unknown): Mismatch[] {
  const [wanted = [], found = []] = [expected, actual].map((list) => [list ?? []].flat().map(String));
  if (isDeepStrictEqual(wanted, found)) return [];
  const differing = [without(wanted, found), without(found, wanted)];
  const shown = differing.flat().length > 0 ? differing : [wanted, found];
  const [before, after] = shown.map((list) => hideLikelySecrets(list.join(" ")));
  return [mismatch(kind, what, before, after)];
}

export function variables(
  expected: ReadonlyMap<string, string>,
  actual: ReadonlyMap<string, string>,
  environment: Environment,
): Mismatch[] {
  const shown = (name: string, value: string | undefined, hidden: string) =>
    value === undefined || isPlainVariable(environment, name) ? value : hidden;
  return [...new Set([...expected.keys(), ...actual.keys()])]
    .filter((name) => expected.get(name) !== actual.get(name))
    .map((name) =>
      mismatch(
        "env",
        name,
        shown(name, expected.get(name), HIDDEN),
        shown(name, actual.get(name), "(another value, not shown)"),
      ),
    );
}

function labels(state: ContainerState, { info }: LiveContainer): Mismatch[] {
  return compare(
    (state.labels ?? []).map(({ label, value }) => ["labels", label, value, info.Config.Labels?.[label]]),
  );
}
