/** Decides what a repair does. Terraform recreates; the steps around it clear its way and save the data. */
import { fileVolumesOf, hasData, isRelease, kindOf } from "../../../stacks/components/index.ts";
import { dockerName, LABELS } from "../../../stacks/names.ts";
import { idInState, nameOf } from "../../host/engine/containers.ts";
import { checkDataNode } from "../../host/swarm/placement.ts";
import { type Deployed, roleInState } from "../../project/terraform/deployed.ts";
import { Failure } from "../../terminal/failure.ts";
import type { Drift, Kind } from "./kinds.ts";
import { containersOf, type Live, type LiveContainer } from "./live.ts";
import { SERVERS } from "./servers.ts";

export type Action =
  | { readonly action: "unpause" | "remove" | "remove-network" | "remove-service"; readonly id: string }
  | { readonly action: "safeguard"; readonly id: string; readonly role: string }
  | { readonly action: "set-aside" | "retag"; readonly id: string; readonly name: string }
  | { readonly action: "apply"; readonly replace: readonly string[]; readonly targets: readonly string[] };

export type Step = Action & { readonly says: string };

interface Case {
  readonly deployed: Deployed;
  readonly live: Live;
  readonly drift: readonly Drift[];
}

interface Replacement {
  readonly address: string;
  readonly name: string;
  readonly role?: string;
  readonly current?: LiveContainer;
  /** Made by hand, and holding the name. */
  readonly isStandIn: boolean;
}

export function* repairSteps(given: Case): Generator<Step> {
  const { deployed, live, drift } = given;
  if (drift.every(({ remedy }) => remedy === "none")) return;
  checkDataNode(live.nodes, live.manager, deployed.environment);
  const all = replacements(given);
  const release = all.filter(({ role }) => isRelease(role));
  const servers = all.filter(({ role }) => !isRelease(role));
  const lostVolumes = ofKind(drift, "volume-missing")
    .filter(({ what }) => what === "volume")
    .map(({ subject }) => subject);
  const ofRelease = fileVolumesOf(deployed.environment).filter(({ holder }) => isRelease(holder.kind.role));
  const releases = lostVolumes.some((name) =>
    ["secrets", ...ofRelease.map(({ key }) => key)].some((key) =>
      name.startsWith(dockerName(deployed.environment, key)),
    ),
  );
  const rebuilds = deployed.images.some(
    ({ name, attributes }) => name === "app_build" && !live.images.get(attributes.name),
  );

  const imageStep = deployed.environment.app?.build ? "build" : "send";
  const finish = [
    ...lostVolumes.map((name) => `create ${name} anew, EMPTY; if it held data, restore a backup`),
    ...(rebuilds ? [`${imageStep} the image again`] : []),
    ...(rebuilds || releases ? ["make a release, with its migration"] : []),
    ...release.map(({ name }) => `start a successor to ${name}`),
    ...ofKind(drift, "certificate")
      .filter(({ remedy }) => remedy === "apply")
      .map(({ what }) => `order a certificate for ${what} again`),
    ...ofKind(drift, "postgres-extension").map(({ what }) => `create the extension ${what}`),
    "create what is missing, wait for health and rewrite the routes",
  ];
  const steps = ["prepare", "switch", ...(rebuilds ? [imageStep] : [])].map(
    (name) => `terraform_data.${name}`,
  );
  for (const each of all) yield* safeguards(each, given);
  for (const each of all) yield* displace(each, deployed);
  yield* clearTheWay(given);
  // Apart from the rest, whose wait for health could otherwise catch an old container as it stops.
  if (servers.length > 0) {
    const targets = servers.map(({ address }) => address);
    // A lost network is made here, and that step finds it a subnet.
    const replace = lostNetworks(given).length > 0 ? [...targets, "terraform_data.prepare"] : targets;
    const recreate = servers.map(
      ({ name, role }) => `${name} (${kindOf(role)?.interruption?.repair ?? "it restarts"})`,
    );
    yield { action: "apply", replace, targets, says: `Terraform: recreate ${recreate.join(", ")}` };
  }
  const replace = [...steps, ...release.map(({ address }) => address)];
  yield { action: "apply", replace, targets: [], says: `Terraform: ${finish.join("; ")}` };
}

function ofKind(drift: readonly Drift[], kind: Kind): Drift[] {
  return drift.filter((found) => found.kind === kind);
}

function lostNetworks({ deployed, live }: Case): string[] {
  return deployed.networks
    .map(({ attributes }) => attributes.id)
    .filter((id) => !live.networks.some(({ Id }) => Id === id));
}

function replacements(given: Case): Replacement[] {
  const { deployed, live, drift } = given;
  const lost = lostNetworks(given);
  const onLostNetwork = deployed.containers.filter(({ attributes }) =>
    attributes.networks_advanced?.some(({ name }) => lost.includes(name)),
  );
  const due = [
    ...drift.filter(({ remedy }) => remedy === "replace").map(({ resource }) => resource),
    ...onLostNetwork.map(({ address }) => address),
  ];
  return [...deployed.containers, ...deployed.services]
    .filter(({ address }) => due.includes(address))
    .map(({ address, attributes }) => {
      const { id, name } = attributes;
      // The provider takes a service that has the name for its own, so Terraform removes a hand-made one.
      const info = live.containers.get(id)?.info;
      const isStandIn = info !== undefined && idInState({ Id: info.Id, Labels: info.Config.Labels }) !== id;
      return { address, name, role: roleInState(attributes), current: containersOf(live, id)[0], isStandIn };
    });
}

function* safeguards(
  { address, name, role = "", current }: Replacement,
  { deployed, drift }: Case,
): Generator<Step> {
  if (!current) return;
  const { Id: id, State, Mounts } = current.info;
  if (State.Paused) yield { action: "unpause", id, says: `Unpause ${name}, so that it can stop cleanly` };
  if (!hasData(role)) return;
  const volume = dockerName(deployed.environment, role);
  if (
    drift.some(({ kind, resource }) => resource === address && kind === "mounts") &&
    !Mounts.some(({ Name }) => Name === volume)
  ) {
    throw new Failure(
      `${name} keeps its data outside ${volume}, so a repair would lose it. Save what you need, remove that container, and repair again.`,
    );
  }
  const says = SERVERS[role]?.safeguardStep?.(name, current);
  if (says) yield { action: "safeguard", id, role, says };
}

function* clearTheWay({ deployed, live, drift }: Case): Generator<Step> {
  const strays = ofKind(drift, "stray-container").flatMap(({ subject }) =>
    live.others.filter((each) => nameOf(each) === subject),
  );
  for (const { Id: id, Names } of strays) {
    const says = `Remove ${Names[0]?.slice(1)}, a copy that the state does not know; its volumes stay`;
    yield { action: "remove", id, says };
  }
  for (const { subject: id } of ofKind(drift, "stray-service"))
    yield { action: "remove-service", id, says: `Remove ${id}, a service that the state does not know` };
  for (const { address, attributes } of deployed.images) {
    const { image_id: id, name } = attributes;
    if (ofKind(drift, "image-retagged").some(({ resource }) => resource === address))
      yield { action: "retag", id, name, says: `Point ${name} at the deployed image again` };
  }
  for (const { subject } of ofKind(drift, "network-replaced")) {
    const foreign = live.others.filter(
      (container) => !strays.includes(container) && container.NetworkSettings.Networks[subject],
    );
    if (foreign.length > 0) {
      throw new Failure(
        `${subject} must be made anew, and others are on it: ${foreign.map(nameOf).join(", ")}. Disconnect them, and repair again.`,
      );
    }
    yield { action: "remove-network", id: subject, says: `Remove the hand-made network ${subject}` };
  }
}

/** A container without the environment's label is someone else's, and is never removed. */
function* displace({ name, current, isStandIn }: Replacement, { environment }: Deployed): Generator<Step> {
  if (!isStandIn || !current) return;
  const { Id: id, Config } = current.info;
  const aside = `${name}-set-aside-${id.slice(0, 6)}`;
  yield Config.Labels?.[LABELS.name] === environment.name
    ? { action: "remove", id, says: `Stop and remove the hand-made copy of ${name}; its volumes stay` }
    : {
        action: "set-aside",
        id,
        name: aside,
        says: `Stop the foreign container that has the name ${name}, and keep it as ${aside}`,
      };
}
