/** The containers and services that the state does not know, and that have no business with what it does. */
import type Docker from "dockerode";
import { isEdge, isHelper, isServer, isTask } from "../../../stacks/components/index.ts";
import { guestNetwork, LABELS, networkName } from "../../../stacks/names.ts";
import { blocks } from "../../../stacks/terraform/templates.ts";
import { nameOf, roleOf } from "../../host/engine/containers.ts";
import type { Service } from "../../host/swarm/api.ts";
import { type Deployed, nameOfNetwork } from "../../project/terraform/deployed.ts";
import { type Drift, type Mismatch, mismatch } from "./kinds.ts";
import type { Live } from "./live.ts";

interface Neighbour {
  readonly type: "container" | "service";
  readonly subject: string;
  readonly Labels: Readonly<Record<string, string>>;
  /** Whether it is a copy, if it has the environment's labels. */
  readonly isCopy: boolean;
  readonly state: string;
  /** How it is on its networks. */
  readonly presence: string;
  readonly networks: readonly unknown[];
  /** The container whose networks it shares. */
  readonly joined?: string;
  readonly mounts: readonly { readonly Name?: string; readonly RW: boolean }[];
}

export function neighbourDrift(deployed: Deployed, live: Live): Drift[] {
  const ours = [...live.containers.values()].flatMap(({ info }) => [info.Id, info.Name.slice(1)]);
  return [
    ...live.otherServices.map((each) => ofService(each, deployed)),
    ...live.others.map(ofContainer),
  ].flatMap((each) =>
    [...trespasses(each, deployed, ours)].map((found) => ({ ...found, subject: each.subject })),
  );
}

function* trespasses(neighbour: Neighbour, deployed: Deployed, ours: readonly string[]): Generator<Mismatch> {
  const { environment, networks, volumes, unsettled } = deployed;
  const { type, subject, presence, joined } = neighbour;
  if (neighbour.Labels[LABELS.name] === environment.name) {
    // A failed release leaves the services of the one before it.
    if (isTask(roleOf(neighbour)) || (type === "service" && unsettled.length > 0)) return;
    if (neighbour.isCopy)
      return yield mismatch(`stray-${type}`, roleOf(neighbour), "absent", neighbour.state);
  }
  const isJoined = neighbour.Labels[LABELS.name] === environment.join && isEdge(roleOf(neighbour));
  const allowed =
    isJoined && environment.join
      ? guestNetwork(environment.name)
      : environment.metrics.scrapers.includes(subject) && networkName(environment, "metrics");
  for (const { name } of networks.map(({ attributes }) => attributes)) {
    if (name !== allowed && neighbour.networks.includes(name))
      yield mismatch(`foreign-${type}`, name, "not on this network", presence);
  }
  if (
    joined &&
    ours.some((each) => (/^[0-9a-f]{12,}$/.test(joined) ? each.startsWith(joined) : each === joined))
  )
    yield mismatch("foreign-container", `the networks of ${joined}`, "not shared", presence);
  for (const { Name = "", RW } of neighbour.mounts) {
    if (volumes.some(({ attributes }) => attributes.name === Name))
      yield mismatch("foreign-mount", Name, "not mounted", RW ? "mounted" : "mounted read-only");
  }
}

function ofContainer(container: Docker.ContainerInfo): Neighbour {
  const { Labels, State, Image, Ports } = container;
  const role = roleOf(container);
  const published = [...new Set((Ports ?? []).flatMap(({ PublicPort }) => PublicPort ?? []))].join(", ");
  return {
    type: "container",
    subject: nameOf(container),
    Labels,
    // A built image carries the app's labels too, so only the release's label marks a replica.
    isCopy: (isServer(role) && !isHelper(role)) || LABELS.release in Labels,
    state: State,
    presence: `${State}, from ${Image}${published && `, publishing ${published}`}`,
    networks: Object.keys(container.NetworkSettings?.Networks ?? {}),
    joined: /^container:(.+)/.exec(container.HostConfig.NetworkMode)?.[1],
    mounts: container.Mounts,
  };
}

function ofService({ Spec: { Name, Labels, TaskTemplate } }: Service, deployed: Deployed): Neighbour {
  return {
    type: "service",
    subject: Name,
    Labels,
    isCopy: true,
    state: "present",
    presence: "attached",
    networks: (TaskTemplate.Networks ?? []).map(({ Target }) => nameOfNetwork(deployed, Target)),
    mounts: blocks(TaskTemplate.ContainerSpec?.Mounts).map(({ Source }) => ({
      Name: String(Source),
      RW: true,
    })),
  };
}
