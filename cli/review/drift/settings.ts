/** The one shape of a container or a service, as deployed or as it is, and the comparison of two. */
import { isDeepStrictEqual } from "node:util";
import type { Environment } from "../../../stacks/description/environment.ts";
import { type Deployed, isPlainVariable } from "../../project/terraform/deployed.ts";
import { HIDDEN, hideLikelySecrets } from "../../terminal/mask.ts";
import { without } from "../differences.ts";
import { type Kind, type Mismatch, mismatch } from "./kinds.ts";

type Comparison = (kind: Kind, what: string, expected: unknown, actual: unknown) => Mismatch[];
type Table = Readonly<Record<string, readonly [kind: Kind, what: string, compare?: Comparison]>>;

/** What `docker update` can change. Settings go by the provider's names, so most of the state is taken as it is. */
const UPDATABLE = {
  restart: ["restart-policy", "restart"],
  memory: ["resource-limits", "memory (MB)"],
  memory_swap: ["resource-limits", "memory and swap (MB)"],
  memory_reservation: ["resource-limits", "reserved memory (MB)"],
  cpus: ["resource-limits", "CPUs"],
  cpu_quota: ["resource-limits", "CPU quota"],
  cpu_shares: ["resource-limits", "CPU shares"],
  cpu_set: ["resource-limits", "CPU set"],
  pids: ["resource-limits", "processes"],
} as const satisfies Table;

const SETTINGS = {
  ...UPDATABLE,
  image: ["image", "image"],
  user: ["user", "user"],
  read_only: ["writable-root", "read-only root"],
  privileged: ["privileges", "privileged"],
  cap_add: ["privileges", "added capabilities", capabilities],
  cap_drop: ["privileges", "dropped capabilities", capabilities],
  security_opts: ["privileges", "security options"],
  pid_mode: ["privileges", "process namespace"],
  ipc_mode: ["privileges", "IPC namespace"],
  userns_mode: ["privileges", "user namespace"],
  group_add: ["privileges", "added groups"],
  devices: ["privileges", "devices"],
  shm_size: ["resource-limits", "shared memory (MB)"],
  log_driver: ["logging", "log driver"],
  log_size: ["logging", "log size"],
  dns: ["name-resolution", "name servers"],
  hosts: ["name-resolution", "host entries"],
  publish_all_ports: ["published-ports", "all ports published"],
  ports: ["published-ports", "ports"],
  mounts: ["mounts", "mounts", members],
  entrypoint: ["command", "entrypoint", words],
  command: ["command", "command", words],
  health_test: ["health-check", "health check", words],
  // A service's alone.
  replicas: ["replicas", "replicas"],
  constraints: ["placement", "constraints"],
  max_replicas: ["placement", "most per node"],
  order: ["placement", "order of an update"],
  memory_bytes: ["resource-limits", "memory (bytes)"],
  nano_cpus: ["resource-limits", "CPUs (billionths)"],
  shm_bytes: ["resource-limits", "shared memory (bytes)"],
  max_attempts: ["restart-policy", "most restarts"],
  task_hostname: ["name-resolution", "host name"],
  task_mounts: ["mounts", "mounts"],
  endpoint_mode: ["name-resolution", "endpoint mode"],
  secrets: ["container-files", "secrets"],
  configs: ["container-files", "configs"],
} as const satisfies Table;

export interface Shape extends Partial<Record<keyof typeof SETTINGS, unknown>> {
  readonly env: ReadonlyMap<string, string>;
  readonly labels: Readonly<Record<string, string>>;
  /** Its aliases, by network. */
  readonly networks: ReadonlyMap<string, unknown>;
  /** The networks of each of a service's containers, which can be connected behind its back. */
  readonly taskNetworks?: readonly string[][];
}

export function mountLine(source: unknown, target: unknown, readOnly: unknown): string {
  return `${source || "tmpfs"} at ${target}${readOnly ? " (read-only)" : ""}`;
}

export function* shapeDrift(
  expected: Shape,
  actual: Shape,
  { environment }: Deployed,
  onlyUpdatable = false,
): Generator<Mismatch> {
  const table: Table = onlyUpdatable ? UPDATABLE : SETTINGS;
  for (const [setting, [kind, what, comparison = compare]] of Object.entries(table)) {
    yield* comparison(kind, what, expected[setting as keyof Shape], actual[setting as keyof Shape]);
  }
  if (!onlyUpdatable) {
    yield* variables(expected.env, actual.env, environment);
    for (const [label, value] of Object.entries(expected.labels))
      yield* compare("labels", label, value, actual.labels[label]);
  }
  yield* memberships(expected, actual);
}

/** Unset, zero, false and empty all mean the default. */
export function compare(kind: Kind, what: string, expected: unknown, actual: unknown): Mismatch[] {
  const plain = (value: unknown) =>
    Array.isArray(value) ? (value.length ? value.toSorted() : "") : value || "";
  return isDeepStrictEqual(plain(expected), plain(actual)) ? [] : [mismatch(kind, what, expected, actual)];
}

const list = (value: unknown) => [value ?? []].flat().map(String);

function capabilities(kind: Kind, what: string, expected: unknown, actual: unknown): Mismatch[] {
  const bare = (names: unknown) => list(names).map((name) => name.toUpperCase().replace(/^CAP_/, ""));
  return compare(kind, what, bare(expected), bare(actual));
}

/** Shows only the members that differ. */
function members(kind: Kind, what: string, expected: unknown, actual: unknown): Mismatch[] {
  return compare(kind, what, without(list(expected), list(actual)), without(list(actual), list(expected)));
}

/** Shows only the words that differ, since Traefik has dozens. */
function words(kind: Kind, what: string, expected: unknown, actual: unknown): Mismatch[] {
  const [wanted, found] = [list(expected), list(actual)];
  if (isDeepStrictEqual(wanted, found)) return [];
  const differing = [without(wanted, found), without(found, wanted)];
  const shown = differing.flat().length > 0 ? differing : [wanted, found];
  const [before, after] = shown.map((each) => hideLikelySecrets(each.join(" ")));
  return [mismatch(kind, what, before, after)];
}

function* variables(expected: Shape["env"], actual: Shape["env"], environment: Environment) {
  for (const name of new Set([...expected.keys(), ...actual.keys()])) {
    const [before, after] = [expected.get(name), actual.get(name)];
    if (before === after) continue;
    const shown = (value: string | undefined, hidden: string) =>
      value === undefined || isPlainVariable(environment, name) ? value : hidden;
    yield mismatch("env", name, shown(before, HIDDEN), shown(after, "(another value, not shown)"));
  }
}

function* memberships(expected: Shape, { networks, taskNetworks = [] }: Shape): Generator<Mismatch> {
  const wanted = [...expected.networks.keys()];
  const views = [[...networks.keys()], ...taskNetworks];
  for (const name of new Set(views.flatMap((view) => without(view, wanted))))
    yield mismatch("network-attached", name, "detached", "attached");
  for (const name of new Set(views.flatMap((view) => without(wanted, view))))
    yield mismatch("network-detached", name, "attached", "detached");
  for (const [name, aliases] of expected.networks)
    if (networks.has(name)) yield* compare("network-alias", name, aliases, networks.get(name));
}
