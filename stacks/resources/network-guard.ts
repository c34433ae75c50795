/**
 * The provider takes any failed look-up of a network for its deletion. Terraform would then remove the
 * servers on it, and only afterwards find that it cannot make the network anew. These two go first.
 */
import { DataResource, type TerraformResource } from "../cdktf.ts";
import { INTENT_RESOURCE } from "../steps.ts";
import { expression } from "../terraform/templates.ts";
import type { Networks } from "./networks.ts";
import { beforeRemoval, type Stage } from "./stage.ts";

/** Removal goes against dependencies, so both run before anything in `guarded` is removed. Returns the first. */
export function guardNetworks(scope: Stage, networks: Networks, guarded: TerraformResource[]): DataResource {
  const keys = Object.keys(networks);

  // Removed whenever a network is to have a new ID.
  const ids = new DataResource(scope, "network_ids", {
    triggersReplace: Object.fromEntries(keys.map((key) => [key, expression(`docker_network.${key}.id`)])),
    dependsOn: guarded,
    provisioners: beforeRemoval(scope, "guard-networks", {}),
  });
  // Removed before that if Terraform means to replace or destroy one, but not if it thinks one missing.
  const intent = new DataResource(scope, INTENT_RESOURCE, {
    triggersReplace: { keys },
    dependsOn: [ids],
    provisioners: beforeRemoval(scope, "expect-new-network", {}),
  });
  intent.addOverride(
    "lifecycle.replace_triggered_by",
    keys.map((key) => `docker_network.${key}`),
  );
  return intent;
}
