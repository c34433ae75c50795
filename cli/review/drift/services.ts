/** A swarm's services and nodes, and the services that have no business with them. */
import { edgeCount } from "../../../stacks/description/swarm-conflicts.ts";
import { nested } from "../../../stacks/invariants/service-view.ts";
import { LABELS, networkName, nodeLabel } from "../../../stacks/names.ts";
import { at, blocks } from "../../../stacks/terraform/templates.ts";
import type { Deployed, ServiceState } from "../../project/terraform/deployed.ts";
import { without } from "../differences.ts";
import { roleInState } from "./containers.ts";
import { type Drift, type Mismatch, mismatch } from "./kinds.ts";
import type { Live, LiveService } from "./live.ts";
import { serviceSettings } from "./service-settings.ts";
import { compare } from "./settings.ts";

export function* serviceDrift(
  state: ServiceState,
  live: LiveService | undefined,
  deployed: Deployed,
): Generator<Mismatch> {
  if (!live) return yield mismatch("service-missing", "service", "present", "missing");
  const { service, alive, fault } = live;
  const { environment } = deployed;
  if (service.ID !== state.id) yield mismatch("service-replaced", "ID", state.id, service.ID);
  yield* serviceSettings(state, service, environment);
  yield* memberships(state, live, deployed);

  const edges = roleInState(state) === "edge" ? edgeCount(environment) : 1;
  const wanted = service.Spec.Mode.Replicated?.Replicas ?? edges;
  if (alive < wanted) {
    yield mismatch(
      "container-missing",
      "running tasks",
      wanted,
      fault ? `${alive} (${fault})` : String(alive),
    );
  }
  for (const { info } of live.containers.filter((each) => each.info.State.Paused)) {
    yield mismatch("container-paused", info.Name.slice(1), "running", "paused");
  }
}

/** A task's container can be connected to a network behind its service's back. */
function* memberships(
  state: ServiceState,
  { service, containers }: LiveService,
  { networks }: Deployed,
): Generator<Mismatch> {
  const named = (id: unknown) =>
    networks.find(({ attributes }) => attributes.id === id)?.attributes.name ?? String(id);
  const wanted = blocks(nested(state, "task_spec").networks_advanced);
  const given = service.Spec.TaskTemplate.Networks ?? [];
  const expected = wanted.map(({ name }) => named(name));
  const views = [
    given.map(({ Target }) => named(Target)),
    ...(wanted.length > 0 ? containers : []).map(({ info }) => Object.keys(info.NetworkSettings.Networks)),
  ];
  for (const name of new Set(views.flatMap((view) => without(view, expected))))
    yield mismatch("network-attached", name, "detached", "attached");
  for (const name of new Set(views.flatMap((view) => without(expected, view))))
    yield mismatch("network-detached", name, "attached", "detached");
  for (const { Target, Aliases } of given) {
    const match = wanted.find(({ name }) => name === Target);
    if (match) yield* compare([["network-alias", named(Target), match.aliases, Aliases]]);
  }
}

export function* swarmDrift(deployed: Deployed, { nodes, manager, otherServices }: Live): Generator<Drift> {
  const { environment, networks, volumes, unsettled } = deployed;
  if (environment.swarm) {
    const labelled = (place: "edge" | "data") =>
      nodes.filter(({ Spec }) => Spec.Labels?.[nodeLabel(environment, place)] === "true").map(({ ID }) => ID);
    const found = compare([
      ["node-label", "the node with the data", [manager], labelled("data")],
      [
        "node-label",
        "how many nodes are edges",
        String(edgeCount(environment)),
        String(labelled("edge").length),
      ],
    ]);
    yield* found.map((each) => ({ ...each, subject: environment.name }));
  }

  for (const { Spec } of otherServices) {
    const { Name: subject, Labels, TaskTemplate } = Spec;
    if (Labels[LABELS.name] === environment.name) {
      const role = Labels[LABELS.role] ?? "";
      if (role !== "task" && unsettled.length === 0)
        yield { ...mismatch("stray-service", role, "absent", "present"), subject };
      continue;
    }
    for (const { id, name } of networks.map(({ attributes }) => attributes)) {
      const isDeclared =
        environment.metrics.scrapers.includes(subject) && name === networkName(environment, "metrics");
      if (isDeclared || !TaskTemplate.Networks?.some(({ Target }) => Target === id)) continue;
      yield { ...mismatch("foreign-service", name, "not on this network", "attached"), subject };
    }
    for (const source of blocks(TaskTemplate.ContainerSpec?.Mounts).map((mount) => at(mount, "Source"))) {
      if (!volumes.some(({ attributes }) => attributes.name === source)) continue;
      yield { ...mismatch("foreign-mount", String(source), "not mounted", "mounted"), subject };
    }
  }
}
