import { type DataResource, Network, type NetworkConfig } from "../cdktf.ts";
import { networksOf, smallNetworksOf } from "../components/networks.ts";
import { labelsOf, type NetworkKey, networkName, privateIpv6Subnet } from "../names.ts";
import { labelList } from "../runtimes/spelling.ts";
import { SUBNETS_FOLDER } from "../steps.ts";
import { at, blocks, expression } from "../terraform/templates.ts";
import type { Stage } from "./stage.ts";

export type Networks = Record<Exclude<NetworkKey, "outbound" | "accessories">, Network> &
  Partial<Record<NetworkKey, Network>>;

/** An engine numbers each overlay, and adds its default-network-opts. */
const OVERLAY_OPTIONS = ["driver.overlay.vxlanid_list", "driver.mtu", "enable_ipv4", "enable_ipv6"].map(
  (name) => `options["com.docker.network.${name}"]`,
);

/** Takes the subnet that `prepare` reserved. That step's ID is unknown until it has run, so the file is read after it. */
class SmallNetwork extends Network {
  override toTerraform() {
    const json = super.toTerraform();
    const key = this.friendlyUniqueId;
    const block = at(json, "resource", this.terraformResourceType, key) as Record<string, unknown>;
    // A bridge has one IPv4 subnet, and an override's comes first.
    if (blocks(block.ipam_config).some(({ subnet }) => !String(subnet).includes(":"))) return json;
    const file = `${SUBNETS_FOLDER}/${expression("terraform_data.prepare.id")}.json`;
    const reserved = expression(`try([jsondecode(file("${file}")).${key}], [])`);
    const content = { subnet: expression("ipam_config.value") };
    block.dynamic ??= { ipam_config: { for_each: reserved, content } };
    return json;
  }
}

export function declareNetworks(scope: Stage, after: DataResource): Networks {
  const { environment, runtime } = scope.site;
  const Kind = smallNetworksOf(environment) ? SmallNetwork : Network;
  const ipv6 = environment.ipv6
    ? { ipv6: true, ipamConfig: [{ subnet: privateIpv6Subnet(environment.name) }] }
    : { ipv6: false };
  const all = networksOf(environment).map(({ key, role, internal }) => {
    const settings: Partial<NetworkConfig> = key === "public" ? ipv6 : { internal };
    // On an engine that gives networks IPv6 by default, a name would lead to where the app does not listen.
    const refusesIpv6 = settings.internal && !environment.swarm;
    const created = new Kind(scope, `network_${key}`, {
      name: networkName(environment, key),
      labels: labelList(labelsOf(environment, role)),
      dependsOn: [after],
      options: refusesIpv6 ? { "com.docker.network.enable_ipv6": "false" } : undefined,
      lifecycle: {
        ignoreChanges: [
          // Its IPv4 range is picked once, as it is created.
          "ipam_config",
          // The provider never sends a false, so an engine's default can turn it on.
          ...(settings.ipv6 ? [] : ["ipv6"]),
          // Only a new network is told, as replacing one would restart everything on it.
          ...(refusesIpv6 ? ["options"] : []),
          ...(environment.swarm ? OVERLAY_OPTIONS : []),
        ],
      },
      ...runtime.networkSettings,
      ...settings,
    });
    created.overrideLogicalId(key);
    return [key, created];
  });
  return Object.fromEntries(all);
}
