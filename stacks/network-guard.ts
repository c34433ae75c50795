/** The contract between resources/network-guard.ts and the preflight step. */

/** Holds `INTENDED`, or the networks' IDs before this deploy, as JSON by key. */
export const NETWORKS_VARIABLE = "firsthop_networks";
export const INTENDED = "intended";
export const INTENT_RESOURCE = "network_changes";
