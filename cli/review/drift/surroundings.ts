/** Networks, volumes, images, and the labels of a swarm's nodes. */
import { componentsOf, isEdge } from "../../../stacks/components/index.ts";
import { nodeLabel, type Place } from "../../../stacks/names.ts";
import { SETTLED_VOLUME } from "../../../stacks/steps.ts";
import type { Deployed } from "../../project/terraform/deployed.ts";
import { type Drift, mismatch } from "./kinds.ts";
import type { Live } from "./live.ts";
import { compare } from "./settings.ts";

export function* resourceDrift(deployed: Deployed, live: Live): Generator<Drift> {
  const { networks, volumes, images, unsettled } = deployed;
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
    // An unfinished deploy is reported as such, and the next one puts its marker back.
    if (live.volumes.includes(attributes.name) || (name === SETTLED_VOLUME && unsettled.length > 0)) continue;
    const found =
      name === SETTLED_VOLUME
        ? mismatch("volume-missing", "marker", "present", "missing, as after a deploy that died midway")
        : mismatch("volume-missing", "volume", "present", "missing");
    yield { ...found, subject: attributes.name, resource };
  }
  for (const { address: resource, attributes } of images) {
    const { name: subject, image_id: id } = attributes;
    const actual = live.images.get(subject) ?? id;
    if (actual !== id) yield { ...mismatch("image-retagged", "image", id, actual), subject, resource };
  }
}

export function nodeDrift({ environment }: Deployed, { nodes, manager }: Live): Drift[] {
  if (!environment.swarm) return [];
  const labelled = (place: Place) =>
    nodes.filter(({ Spec }) => Spec.Labels?.[nodeLabel(environment, place)] === "true").map(({ ID }) => ID);
  return [
    ...compare("node-label", "the node with the data", [manager], labelled("data")),
    ...componentsOf(environment).flatMap(({ kind: { role, place }, replicas }) =>
      place && isEdge(role)
        ? compare("node-label", "how many nodes are edges", String(replicas), String(labelled(place).length))
        : [],
    ),
  ].map((found) => ({ ...found, subject: environment.name }));
}
