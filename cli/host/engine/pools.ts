/** An engine may have no addresses left for a network. */
import type Docker from "dockerode";
import type { Owner } from "../../../stacks/names.ts";
import { ownedBy } from "./containers.ts";
import { originOf, rangesOf, slotOf } from "./subnets.ts";

export const OUT_OF_POOLS = `The engine has no addresses left for another network. Remove networks that nothing needs ("docker network ls" lists them). Or put "default-address-pools": [{ "base": "10.200.0.0/16", "size": 24 }] in the host's daemon.json, with a private range that the host does not use, and restart Docker.`;

/** For a short-lived network, so that it needs no pool of its own. Undefined if the environment has no block. */
export async function trialSubnet(docker: Docker, owner: Owner): Promise<string | undefined> {
  const [networks, info] = await Promise.all([
    docker.listNetworks({ filters: ownedBy(owner) }),
    docker.info(),
  ]);
  const [origin] = networks
    .flatMap(rangesOf)
    .flatMap((each) => originOf(each, info.DefaultAddressPools) ?? []);
  return origin && slotOf(origin.block, "trial");
}

/** Docker 27 changed the words. */
export const isOutOfPools = (message: string) =>
  /non-overlapping IPv4 address pool|address pools have been fully subnetted/.test(message);
