/** An engine that has no addresses left for a network. */

export const OUT_OF_POOLS = `The engine has no addresses left for another network. Remove networks that nothing needs ("docker network ls" lists them). Or put "default-address-pools": [{ "base": "10.200.0.0/16", "size": 24 }] in the host's daemon.json, with a private range that the host does not use, and restart Docker.`;

/** Docker 27 changed the words. */
export const isOutOfPools = (message: string) =>
  /non-overlapping IPv4 address pool|address pools have been fully subnetted/.test(message);
