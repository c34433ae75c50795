/** A container on one host: how it fares, and its shape in the state and on the engine. */

import { isEdge, kindOf } from "../../../stacks/components/index.ts";
import { at } from "../../../stacks/terraform/templates.ts";
import { isAnonymous } from "../../host/engine/anonymous-volumes.ts";
import { idInState } from "../../host/engine/containers.ts";
import { volumeInTemplate } from "../../host/runtimes/copies.ts";
import {
  type ContainerState,
  type Deployed,
  labelsInState,
  nameOfNetwork,
  roleInState,
  variablesOf,
} from "../../project/terraform/deployed.ts";
import { without } from "../differences.ts";
import { type Mismatch, mismatch } from "./kinds.ts";
import type { LiveContainer } from "./live.ts";
import { mountLine, type Shape, shapeDrift } from "./settings.ts";

const short = (id: string) => id.slice(0, 12);
const megabytes = (bytes = 0) => (bytes > 0 ? Math.floor(bytes / 2 ** 20) : bytes);
const inMemory = (paths: unknown) => Object.keys(paths ?? {}).map((path) => mountLine("tmpfs", path, false));

export function* containerDrift(
  state: ContainerState,
  live: LiveContainer | undefined,
  deployed: Deployed,
): Generator<Mismatch> {
  const isOurs = roleInState(state) !== undefined;
  const shouldRun =
    state.start !== false && (state.must_run === true || /^(always|unless)/.test(String(state.restart)));
  if (!live) {
    if (!state.rm) yield mismatch("container-missing", "container", "present", "missing");
    return;
  }
  const { Name, State } = live.info;
  const Id = idInState({ Id: live.info.Id, Labels: live.info.Config.Labels });
  if (Id !== state.id) yield mismatch("container-replaced", "ID", short(state.id), short(Id));
  if (Name !== `/${state.name}`) yield mismatch("container-renamed", "name", state.name, Name.slice(1));
  if (State.Paused) yield mismatch("container-paused", "state", "running", "paused");
  else if (State.Status !== "running") {
    const actual = `${State.Status} (exit code ${State.ExitCode})`;
    if (shouldRun) yield mismatch("container-stopped", "state", "running", actual);
  } else if (State.Health?.Status === "unhealthy")
    yield mismatch("container-unhealthy", "health", "healthy", "unhealthy");

  // A user's own container may use settings that the state spells differently from the engine.
  const onlyUpdatable = !isOurs && Id === state.id;
  yield* shapeDrift(stateShape(state, live, deployed), liveShape(live, state), deployed, onlyUpdatable);
  const uploaded = state.upload?.map(({ file }) => file) ?? [];
  for (const path of isOurs ? without(live.changedFiles, uploaded) : []) {
    yield mismatch("container-files", path, "as in the image", "changed or deleted");
  }
}

function stateShape(state: ContainerState, { info, image }: LiveContainer, deployed: Deployed): Shape {
  const joined = Object.entries(info.NetworkSettings.Networks ?? {});
  const named = (id: string) =>
    nameOfNetwork(deployed, id) ?? joined.find(([, { NetworkID }]) => NetworkID === id)?.[0] ?? id;
  // A deploy that finds the edge stopped starts it, and records no ports for it.
  const role = roleInState(state);
  const wereLost = isEdge(role) && !state.ports?.length;
  const ports = wereLost ? kindOf(role)?.describe(deployed.environment)[0]?.workload.ports : state.ports;
  return {
    ...state,
    restart: state.restart || "no",
    cpus: Number(state.cpus),
    pids: 0,
    user: state.user || image?.User,
    cap_add: state.capabilities?.[0]?.add,
    cap_drop: state.capabilities?.[0]?.drop,
    devices: state.devices?.map(({ host_path }) => host_path),
    log_size: at(state.log_opts, "max-size"),
    hosts: state.host?.map(({ host, ip }) => `${host}:${ip}`),
    ports: ports?.map(
      (port) => `${port.ip}:${port.external} → ${port.internal}/${at(port, "protocol") ?? "tcp"}`,
    ),
    mounts: [
      ...(state.mounts ?? []).map(({ source, target, read_only }) => mountLine(source, target, read_only)),
      ...(state.volumes ?? []).map((each) =>
        mountLine(each.volume_name || each.host_path, each.container_path, each.read_only),
      ),
      ...inMemory(state.tmpfs),
    ],
    health_test: state.healthcheck?.[0]?.test,
    env: variablesOf([...(image?.Env ?? []), ...(state.env ?? [])]),
    labels: labelsInState(state),
    networks: new Map(
      state.networks_advanced?.map(({ name, aliases }) => [
        named(name),
        without(aliases ?? [], [state.name, info.Config.Hostname]),
      ]),
    ),
  };
}

/** Less what the engine and the image add by themselves. */
function liveShape({ info, image }: LiveContainer, state: ContainerState): Shape {
  const { Config: config, HostConfig: host } = info;
  const bindings: Record<string, { HostIp?: string; HostPort?: string }[] | null> = host.PortBindings ?? {};
  // The engine makes an anonymous volume for each that the image declares.
  const mounts = info.Mounts.filter(
    ({ Name = "", Destination }) => !(isAnonymous(Name) && image?.Volumes?.[Destination]),
  );
  const ownNames = [short(info.Id), info.Name.slice(1), config.Hostname];
  const implied =
    !state.networks_advanced?.length && String(state.network_mode).replace(/^default$/, "bridge");
  const joined = Object.entries(info.NetworkSettings.Networks ?? {}).filter(([name]) => name !== implied);
  return {
    restart: host.RestartPolicy?.Name || "no",
    memory: megabytes(host.Memory),
    memory_swap: megabytes(host.MemorySwap),
    memory_reservation: megabytes(host.MemoryReservation),
    cpus: (host.NanoCpus ?? 0) / 1e9,
    cpu_quota: host.CpuQuota,
    cpu_shares: host.CpuShares,
    cpu_set: host.CpusetCpus,
    pids: Math.max(0, host.PidsLimit ?? 0),
    image: state.image === config.Image ? state.image : info.Image,
    user: config.User || image?.User,
    read_only: host.ReadonlyRootfs,
    privileged: host.Privileged,
    cap_add: host.CapAdd,
    cap_drop: host.CapDrop,
    security_opts: host.SecurityOpt,
    pid_mode: host.PidMode,
    ipc_mode: host.IpcMode,
    userns_mode: host.UsernsMode,
    group_add: host.GroupAdd,
    devices: host.Devices?.map((device: { PathOnHost: string }) => device.PathOnHost),
    shm_size: megabytes(host.ShmSize),
    log_driver: host.LogConfig?.Type,
    log_size: host.LogConfig?.Config?.["max-size"],
    dns: host.Dns,
    hosts: host.ExtraHosts,
    publish_all_ports: host.PublishAllPorts,
    ports: Object.entries(bindings).flatMap(([port, hosts]) =>
      (hosts ?? []).map(({ HostIp, HostPort }) => `${HostIp || "0.0.0.0"}:${HostPort} → ${port}`),
    ),
    mounts: [
      ...mounts.map(({ Name, Source, Destination, RW }) =>
        mountLine(Name ? volumeInTemplate(Name) : Source, Destination, !RW),
      ),
      ...inMemory(host.Tmpfs),
    ],
    entrypoint: config.Entrypoint,
    command: config.Cmd,
    health_test: state.healthcheck?.[0] && config.Healthcheck?.Test,
    env: variablesOf(config.Env),
    labels: config.Labels ?? {},
    networks: new Map(joined.map(([name, { Aliases }]) => [name, without(Aliases ?? [], ownNames)])),
  };
}
