/** Networks, volumes and images, and the containers that have no business with them. */
import type Docker from "dockerode";
import { LABELS, networkName } from "../../../stacks/names.ts";
import { SETTLED_VOLUME } from "../../../stacks/steps.ts";
import { nameOf, roleOf } from "../../host/engine/containers.ts";
import type { Deployed } from "../../project/terraform/deployed.ts";
import { type Drift, mismatch } from "./kinds.ts";
import type { Live } from "./live.ts";

const DEPLOYED_ROLES = ["edge", "valkey", "postgres"];

export function* resourceDrift({ networks, volumes, images }: Deployed, live: Live): Generator<Drift> {
  for (const { address: resource, attributes } of networks) {
    const { id, name: subject, internal } = attributes;
    if (live.networks.some(({ Id }) => Id === id)) continue;
    const other = live.networks.find(({ Name }) => Name === subject);
    const described = (networkId: string, isInternal: boolean) =>
      `${networkId.slice(0, 12)} (${isInternal ? "internal" : "routable"})`;
    const found = other
      ? mismatch("network-replaced", "network", described(id, internal), described(other.Id, other.Internal))
      : mismatch("network-missing", "network", "present", "missing");
    yield { ...found, subject, resource };
  }
  for (const { address: resource, name, attributes } of volumes) {
    if (live.volumes.includes(attributes.name)) continue;
    const found =
      name === SETTLED_VOLUME
        ? mismatch("volume-missing", "marker", "present", "missing, as after a deploy that died midway")
        : mismatch("volume-missing", "volume", "present", "missing");
    yield { ...found, subject: attributes.name, resource };
  }
  for (const { address: resource, attributes } of images) {
    const actual = live.images.get(attributes.name);
    if (actual === undefined || actual === attributes.image_id) continue;
    yield {
      ...mismatch("image-retagged", "image", attributes.image_id, actual),
      subject: attributes.name,
      resource,
    };
  }
}

export function* neighbourDrift({ environment, networks, volumes }: Deployed, live: Live): Generator<Drift> {
  const ours = [...live.containers.values()].flatMap(({ info }) => [info.Id, info.Name.slice(1)]);
  for (const container of live.others) {
    const subject = nameOf(container);
    const isLabelled = container.Labels[LABELS.name] === environment.name;
    if (isLabelled && roleOf(container) === "task") continue;
    if (isLabelled && isCopy(container)) {
      yield { ...mismatch("stray-container", roleOf(container), "absent", container.State), subject };
      continue;
    }
    const isScraper = environment.metrics?.scrapers.includes(subject);
    for (const {
      attributes: { name },
    } of networks) {
      const isDeclared = isScraper && name === networkName(environment, "metrics");
      if (isDeclared || !container.NetworkSettings?.Networks?.[name]) continue;
      yield { ...mismatch("foreign-container", name, "not on this network", presence(container)), subject };
    }
    const joined = /^container:(.+)/.exec(container.HostConfig.NetworkMode)?.[1];
    if (
      joined &&
      ours.some((each) => each === joined || (/^[0-9a-f]{12,}$/.test(joined) && each.startsWith(joined)))
    ) {
      yield {
        ...mismatch("foreign-container", `the networks of ${joined}`, "not shared", presence(container)),
        subject,
      };
    }
    for (const { Name = "", RW } of container.Mounts) {
      if (!volumes.some(({ attributes }) => attributes.name === Name)) continue;
      yield {
        ...mismatch("foreign-mount", Name, "not mounted", RW ? "mounted" : "mounted read-only"),
        subject,
      };
    }
  }
}

/** A built image carries the app's labels too, so only the release's label marks a replica. */
function isCopy(container: Docker.ContainerInfo): boolean {
  return DEPLOYED_ROLES.includes(roleOf(container)) || LABELS.release in container.Labels;
}

function presence({ State, Image, Ports }: Docker.ContainerInfo): string {
  const published = new Set((Ports ?? []).flatMap(({ PublicPort }) => PublicPort ?? []));
  return `${State}, from ${Image}${published.size > 0 ? `, publishing ${[...published].join(", ")}` : ""}`;
}
