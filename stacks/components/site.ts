/** An environment as an edge knows it. */
import { ASSETS_SINCE } from "../../traefik/assets.ts";
import { isWildcard } from "../../traefik/hosts.ts";
import type { EdgeCapabilities, Site } from "../../traefik/sites.ts";
import { isAtLeast } from "../../traefik/version.ts";
import { hasAssets } from "../assets/settings.ts";
import type { Environment } from "../description/environment.ts";
import { hostsOf } from "../description/guests.ts";
import { imageVersion } from "../description/images.ts";
import { acmeOf } from "./edge.ts";

/** Undefined on a swarm, whose edge serves one site. */
export function siteOf(environment: Environment): Site | undefined {
  const { id, name, join, swarm } = environment;
  const domains = hostsOf(environment);
  const needs = {
    ...settingsOf(environment),
    dns: acmeOf(environment) !== undefined && domains.some(isWildcard),
    ...(hasAssets(environment) && { assets: true }),
  };
  return swarm ? undefined : { name, id, domains, ...(join && { needs }) };
}

/** Undefined where it has no edge that takes guests. */
export function edgeCapabilitiesOf(environment: Environment): EdgeCapabilities | undefined {
  const { edge, join, swarm } = environment;
  const assets = isAtLeast(imageVersion(edge.image), ASSETS_SINCE);
  return join || swarm ? undefined : { ...settingsOf(environment), assets };
}

function settingsOf(environment: Environment): EdgeCapabilities {
  const { ports, tls } = environment;
  const acme = acmeOf(environment);
  return { https: tls !== false, acme: acme !== undefined, dns: acme?.dns !== undefined, ports };
}
