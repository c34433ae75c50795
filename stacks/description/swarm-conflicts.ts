/** Settings that work on one host, and cannot on a swarm. */
import type { Problem } from "./problems.ts";
import type { Environment } from "./schema.ts";

/** A service's name has 63 characters at most, of which a release's suffix and a replica's take 12. */
const LONGEST_PREFIX = 51;
const NAMED_SERVICES = { workers: "worker", schedules: "schedule", accessories: "accessory" };

export function edgeCount({ swarm }: Environment): number {
  return new Set(swarm?.edges).size || 1;
}

export function* swarmConflicts(environment: Environment): Generator<Problem> {
  const { swarm, app, address, ipv6, tls, name } = environment;
  if (!swarm || !app) return;
  if (app.build || app.send) {
    yield {
      path: app.build ? "app.build" : "app.send",
      message:
        "The image would exist on one node of the swarm. Push it to a registry, and name it in app.image.",
    };
  }
  if (app.stopFirst) {
    yield {
      path: "app.stopFirst",
      message: "A swarm starts a stopped replica again. Turn it off, or run on one host.",
    };
  }
  if (app.writableMb) {
    yield {
      path: "app.writableMb",
      message:
        "The provider cannot give a size to a service's folder in memory. Remove it, or run on one host.",
    };
  }
  if (address !== "0.0.0.0") {
    yield {
      path: "address",
      message: `A swarm publishes on every address of an edge node, not on ${address} alone. Set it to "0.0.0.0", and use a firewall.`,
    };
  }
  if (ipv6) {
    yield {
      path: "ipv6",
      message: "A swarm hides IPv6 clients' addresses, so they would all share one budget. Turn it off.",
    };
  }
  if (edgeCount(environment) > 1 && tls && tls.certificate === "acme") {
    yield {
      path: "swarm.edges",
      message: `${swarm.edges.length} edges would each order certificates, and get each other's challenges. Use one edge, or tls.certificate "own".`,
    };
  }
  for (const [section, word] of Object.entries(NAMED_SERVICES)) {
    for (const key of Object.keys(environment[section as keyof typeof NAMED_SERVICES])) {
      const excess = `${name}-${word}-${key}`.length - LONGEST_PREFIX;
      if (excess <= 0) continue;
      yield {
        path: `${section}.${key}`,
        message: `Its service's name would be too long for a swarm. Take ${excess} characters off the ${word}'s name.`,
      };
    }
  }
}
