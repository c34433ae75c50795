/**
 * Traefik orders the certificates that it lacks only when its configuration changes, so by itself it never
 * tries a failed order again.
 */
import { baseOf, isServedBy, isWildcard } from "./hosts.ts";
import { EDGE } from "./layout.ts";

/**
 * One order for each name, because a name that fails takes its whole order with it.
 * Traefik orders none for a name under a wildcard, so the loop below must not wait for one.
 * A wildcard and its base are proved by records of one name, which two orders would overwrite for each other.
 * So the wildcard's order has both. Traefik skips the base's own, which is there for the loop to see.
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

const TICK_SECONDS = 300;
const MOST_TICKS = 32;

/**
 * Has Traefik read the routes again while a name has no certificate. The pauses double: Let's Encrypt allows a name
 * five failures an hour, and suspends one that keeps failing. Each reload also refills the flood budgets.
 */
export const REORDER_LOOP = `while :; do
  sleep ${TICK_SECONDS}
  lacking=$(grep -sho '"main":"[^"]*"' ${EDGE.routesDirectory}/*.yml | cut -d: -f2 | while read -r name; do
    grep -qsF "$name" ${EDGE.acmeFile} || echo "$name"
  done)
  [ "$lacking" = "$before" ] || before=$lacking waited=0 pause=1
  [ -n "$lacking" ] && [ $((waited += 1)) -ge $pause ] || continue
  echo "firsthop: ordering a certificate again for" $lacking
  touch -c ${EDGE.routesFile}
  waited=0 pause=$((pause < ${MOST_TICKS} ? pause * 2 : pause))
done &`;
