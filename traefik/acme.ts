/**
 * Traefik orders the certificates that it lacks only when its configuration changes, so by itself it never
 * tries a failed order again.
 */
import { baseOf, isServedBy, isWildcard } from "./hosts.ts";
import { EDGE } from "./layout.ts";

/**
 * One order for each name, because a name that fails takes its whole order with it.
 * Traefik orders none for a name under a wildcard, so retry-certificates.sh must not wait for one.
 * A wildcard and its base are proved by records of one name, which two orders would overwrite for each other.
 * So the wildcard's order has both. Traefik skips the base's own, which is there for that script to see.
 */
export function acmeOrders(domains: readonly string[]): object {
  const wildcards = domains.filter(isWildcard);
  const names = domains.filter((name) => !wildcards.some((wildcard) => isServedBy(name, wildcard)));
  const orders = [
    ...wildcards.map((main) => ({ main, ...(names.includes(baseOf(main)) && { sans: [baseOf(main)] }) })),
    ...names.map((main) => ({ main })),
  ];
  return { certResolver: EDGE.acmeResolver, domains: orders };
}

/** Used by nothing. The routes file is a template, so with this each reading of it is a change. */
export const REORDER_TRANSPORT = { "acme-reorder": { serverName: "{{ now | unixEpoch }}" } };

/** The arguments of retry-certificates.sh that come before its command. */
export const RETRY_CERTIFICATES_ARGUMENTS = [EDGE.routesDirectory, EDGE.routesFile, EDGE.acmeFile];
