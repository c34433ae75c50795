/** An edge and its guests, from either side. */
import { edgeKind } from "../../../stacks/components/edge.ts";
import { dockerName, guestNetwork, LABELS } from "../../../stacks/names.ts";
import { isGuest } from "../../../traefik/sites.ts";
import type { Deployed } from "../../project/terraform/deployed.ts";
import type { EdgeReading } from "./edge.ts";
import { type Drift, type Mismatch, mismatch } from "./kinds.ts";
import type { Live, LiveContainer } from "./live.ts";
import { insideDrift } from "./servers.ts";

/** A true guest has a claim on the edge. Where that cannot be read, an environment's own app network is taken for one. */
function guestNetworks({ reading }: LiveContainer, { networks }: Live, { environment }: Deployed): string[] {
  const claimed = (reading as EdgeReading | undefined)?.sites?.filter(isGuest).map(({ name }) => name);
  return networks.flatMap(({ Name, Labels, Internal }) => {
    const name = Labels?.[LABELS.name] ?? environment.name;
    const isOne = name !== environment.name && Name === guestNetwork(name) && Internal;
    return isOne && (claimed?.includes(name) ?? true) ? [Name] : [];
  });
}

/** The edge as its own stack made it. */
export function withoutGuests(edge: LiveContainer, live: Live, deployed: Deployed): LiveContainer {
  const guests = guestNetworks(edge, live, deployed);
  const { NetworkSettings } = edge.info;
  const own = Object.entries(NetworkSettings.Networks ?? {}).filter(([name]) => !guests.includes(name));
  return {
    ...edge,
    info: { ...edge.info, NetworkSettings: { ...NetworkSettings, Networks: Object.fromEntries(own) } },
  };
}

/** For the owner: the guests that its edge cannot reach. */
export function unreachedGuests(edge: LiveContainer, live: Live, deployed: Deployed): Mismatch[] {
  return edge.reading ? guestNetworks(edge, live, deployed).flatMap((name) => detached(edge, name)) : [];
}

/** For a guest. The edge itself is its owner's to judge, and to repair. */
export function joinedDrift(deployed: Deployed, { joined, now }: Live): Drift[] {
  const { environment, routes } = deployed;
  const { join, name } = environment;
  if (!join || !routes) return [];
  const status = joined?.info.State.Status ?? "missing";
  const found: Mismatch[] =
    joined && status === "running"
      ? [
          ...detached(joined, guestNetwork(name)),
          ...insideDrift(edgeKind.role, new Map(), joined, deployed, now),
        ]
      : [
          mismatch(
            joined ? "container-stopped" : "container-missing",
            `the edge of ${join}`,
            "running",
            status,
          ),
        ];
  const subject = dockerName({ id: join, name: join }, edgeKind.role);
  return found.map((each) => ({
    ...each,
    subject,
    remedy: each.remedy === "replace" ? "none" : each.remedy,
  }));
}

/** The switch connects it, so Traefik need not be replaced. */
function detached({ info }: LiveContainer, network: string): Mismatch[] {
  if (network in (info.NetworkSettings.Networks ?? {})) return [];
  return [{ ...mismatch("network-detached", network, "attached", "detached"), remedy: "apply" }];
}
