/** Decides what a repair does. Terraform recreates; the steps around it clear its way and save the data. */
import { dockerName, LABELS } from "../../../stacks/names.ts";
import { nameOf } from "../../host/engine/containers.ts";
import { checkDataNode } from "../../host/swarm/placement.ts";
import type { Deployed } from "../../project/terraform/deployed.ts";
import { Failure } from "../../terminal/failure.ts";
import { roleInState } from "./containers.ts";
import { type Drift, KINDS, type Kind } from "./kinds.ts";
import type { Live, LiveContainer } from "./live.ts";

export type Action =
  | {
      readonly action:
        | "unpause"
        | "save-valkey"
        | "reset-postgres"
        | "remove"
        | "remove-network"
        | "remove-service";
      readonly id: string;
    }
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

const EFFECTS: Readonly<Record<string, string>> = {
  edge: "requests fail for a few seconds",
  valkey: "its volume is kept, and sessions and queues pause",
  postgres: "its volume is kept, and queries fail for a few seconds",
};

export function repairSteps(given: Case): Step[] {
  const { deployed, live, drift } = given;
  if (drift.every(({ kind }) => KINDS[kind] === "none")) return [];
  checkDataNode(live.nodes, live.manager, deployed.environment);
  const all = replacements(given);
  const isRelease = ({ role }: Replacement) => role === "app" || role === "worker";
  const [release, services] = [all.filter(isRelease), all.filter((each) => !isRelease(each))];
  const strays = ofKind(drift, "stray-container").flatMap(({ subject }) =>
    live.others.filter((each) => nameOf(each) === subject),
  );
  const lostVolumes = ofKind(drift, "volume-missing")
    .filter(({ what }) => what === "volume")
    .map(({ subject }) => subject);
  const rewritesSecrets = lostVolumes.some((name) =>
    name.startsWith(dockerName(deployed.environment, "secrets")),
  );
  const rebuilds = deployed.images.some(
    ({ name, attributes }) => name === "app_build" && !live.images.get(attributes.name),
  );
  const addresses = (list: readonly Replacement[]) => list.map(({ address }) => address);

  const recreate = services.map(({ name, role }) => `${name} (${EFFECTS[role ?? ""] ?? "it restarts"})`);
  const finish = [
    ...lostVolumes.map((name) => `create ${name} anew, EMPTY; if it held data, restore a backup`),
    ...(rebuilds ? ["build the image again"] : []),
    ...(rebuilds || rewritesSecrets ? ["make a release, with its migration"] : []),
    ...release.map(({ name }) => `start a successor to ${name}`),
    "create what is missing, wait for health and rewrite the routes",
  ];
  const steps = ["prepare", "switch", ...(rebuilds ? ["build"] : [])].map((name) => `terraform_data.${name}`);
  return [
    ...all.flatMap((each) => [...safeguards(each, given)]),
    ...all.flatMap((each) => [...displace(each, deployed)]),
    ...strays.map(
      ({ Id, Names }): Step => ({
        action: "remove",
        id: Id,
        says: `Remove ${Names[0]?.slice(1)}, a copy that the state does not know; its volumes stay`,
      }),
    ),
    ...ofKind(drift, "stray-service").map(
      ({ subject }): Step => ({
        action: "remove-service",
        id: subject,
        says: `Remove ${subject}, a service that the state does not know`,
      }),
    ),
    ...clearTheWay(given, strays),
    // Apart from the rest, whose wait for health could otherwise catch an old container as it stops.
    ...(services.length > 0
      ? [
          {
            action: "apply" as const,
            replace: addresses(services),
            targets: addresses(services),
            says: `Terraform: recreate ${recreate.join(", ")}`,
          },
        ]
      : []),
    {
      action: "apply",
      replace: [...steps, ...addresses(release)],
      targets: [],
      says: `Terraform: ${finish.join("; ")}`,
    },
  ];
}

function ofKind(drift: readonly Drift[], kind: Kind): Drift[] {
  return drift.filter((found) => found.kind === kind);
}

function replacements({ deployed, live, drift }: Case): Replacement[] {
  const renewed = [...ofKind(drift, "network-missing"), ...ofKind(drift, "network-replaced")].map(
    ({ resource }) => resource,
  );
  const lostNetworks = deployed.networks
    .filter(({ address }) => renewed.includes(address))
    .map(({ attributes }) => attributes.id);
  const hasDrifted = (address: string) =>
    drift.some(({ kind, resource }) => resource === address && KINDS[kind] === "replace");
  const containers = deployed.containers
    .filter(
      ({ address, attributes }) =>
        hasDrifted(address) || attributes.networks_advanced?.some(({ name }) => lostNetworks.includes(name)),
    )
    .map(({ address, attributes }) => {
      const current = live.containers.get(attributes.id);
      const isStandIn = current !== undefined && current.info.Id !== attributes.id;
      return { address, name: attributes.name, role: roleInState(attributes), current, isStandIn };
    });
  // The provider takes a service that has the name for its own, so Terraform removes a hand-made one.
  const services = deployed.services
    .filter(({ address }) => hasDrifted(address))
    .map(({ address, attributes }) => {
      const current = live.services.get(attributes.id)?.containers[0];
      return { address, name: attributes.name, role: roleInState(attributes), current, isStandIn: false };
    });
  return [...containers, ...services];
}

function* safeguards(
  { address, name, role = "", current }: Replacement,
  { deployed, drift }: Case,
): Generator<Step> {
  if (!current) return;
  const { Id: id, State, Mounts } = current.info;
  if (State.Paused) yield { action: "unpause", id, says: `Unpause ${name}, so that it can stop cleanly` };
  if (role !== "valkey" && role !== "postgres") return;
  const volume = dockerName(deployed.environment, role);
  if (
    drift.some(({ kind, resource }) => resource === address && kind === "mounts") &&
    !Mounts.some(({ Name }) => Name === volume)
  ) {
    throw new Failure(
      `${name} keeps its data outside ${volume}, so a repair would lose it. Save what you need, remove that container, and repair again.`,
    );
  }
  if (role === "valkey" && State.Running && !State.Restarting) {
    yield {
      action: "save-valkey",
      id,
      says: `Turn on the AOF of ${name} if it is off, and wait until all its data is on the volume`,
    };
  }
  if (Object.keys(current.postgres?.altered ?? {}).length > 0) {
    yield { action: "reset-postgres", id, says: `Undo every ALTER SYSTEM in ${name}` };
  }
}

function* clearTheWay({ deployed, live, drift }: Case, strays: Live["others"]): Generator<Step> {
  for (const { resource } of ofKind(drift, "image-retagged")) {
    for (const { attributes } of deployed.images.filter(({ address }) => address === resource)) {
      yield {
        action: "retag",
        id: attributes.image_id,
        name: attributes.name,
        says: `Point ${attributes.name} at the deployed image again`,
      };
    }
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
