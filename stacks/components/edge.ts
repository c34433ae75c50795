import { EDGE_SECRET_HEADER, HEALTH_PASS_HEADER } from "../../middleware/env.ts";
import { parseRange, type Range } from "../../middleware/request/address.ts";
import { RETRY_CERTIFICATES_ARGUMENTS } from "../../traefik/acme.ts";
import type { Replicas } from "../../traefik/balancer.ts";
import { traefikFlags } from "../../traefik/flags.ts";
import { connectionGate, type Gate } from "../../traefik/gate.ts";
import { askAdmin, EDGE, LOOPBACK } from "../../traefik/layout.ts";
import { RESERVE } from "../../traefik/maintenance.ts";
import { PAGE_SERVER_ARGUMENTS } from "../../traefik/page-server.ts";
import { type PasswordSettings, type Redirect, type Routes, traefikRoutes } from "../../traefik/routes.ts";
import { assetRoutesOf } from "../assets/component.ts";
import { type AppEnvironment, type Environment, hasApp } from "../description/environment.ts";
import { imageVersion } from "../description/images.ts";
import { edgeCount } from "../description/swarm-conflicts.ts";
import type { NetworkKey } from "../names.ts";
import { readScript } from "../scripts.ts";
import { secret } from "../secrets/names.ts";
import { expression, literal, literals } from "../terraform/templates.ts";
import type { Kind, Workload } from "./component.ts";
import { healthPass } from "./health.ts";
import { supervisor, watchedCheck } from "./supervised.ts";
import { VERIFIER_PASSWORD, verifiedPath } from "./verifier.ts";

const GRACE_MS = 10_000;
/** A guest does not know its owner's Traefik, and one unknown option would block every site's changes. */
const ANY_VERSION = [3, 0, 0];

/** Hashed, so that any secret is safe in a header and in Traefik's templated routes file. */
export const EDGE_PROOF = expression(`sha256(${secret("EDGE_SECRET")})`);

export const edgeKind: Kind = {
  role: "edge",
  lifecycle: "server",
  title: "Traefik",
  interruption: {
    plan: "every request fails until Traefik is back, and open connections close",
    repair: "requests fail for a few seconds",
  },
  traffic: "first-hop",
  backup: {
    part: "certificates",
    absence(environment) {
      if (!acmeOf(environment)) return `${environment.id} gets no certificates by ACME`;
      return (
        environment.join && `the certificates of ${environment.id} are in the backups of ${environment.join}`
      );
    },
  },
  place: "edge",
  onEveryNode: true,
  console: (words) => ({ command: words.length > 0 ? words : ["sh"] }),
  volumes: (environment) => [
    { key: "routes", used: !environment.join, isDisposable: true },
    // A guest keeps its own, for when it has an edge again.
    { key: "certificates", used: acmeOf(environment) !== undefined },
  ],
  describe: (environment) =>
    environment.join
      ? []
      : [
          {
            image: environment.edge.image,
            replicas: edgeCount(environment),
            workload: edgeWorkload(environment),
          },
        ],
};

export function acmeOf({ tls }: Environment) {
  return tls && tls.certificate === "acme" ? tls : undefined;
}

function edgeNetworks({ app }: Environment): NetworkKey[] {
  return app ? ["public", "app", "metrics"] : ["public", "metrics"];
}

function edgeWorkload(environment: Environment): Workload {
  const { edge, tls } = environment;
  const acme = acmeOf(environment);
  const dnsSecrets = (acme?.dns?.secrets ?? []).map((name) => [name, expression(secret(name))]);
  return {
    role: "edge",
    user: EDGE.user,
    entrypoint: edgeEntrypoint(environment),
    command: traefikFlags({
      version: imageVersion(edge.image),
      https: tls !== false,
      acme: acme && { ...acme, privateAuthority: acme.serverAuthority !== undefined },
      readTimeoutMs: edge.readTimeout,
      idleTimeoutMs: edge.idleTimeout,
      graceMs: GRACE_MS,
      maxHeaderKb: edge.maxHeaderKb,
    }),
    env: {
      // Go otherwise grows its heap with no regard for the container's limit.
      GOMEMLIMIT: `${Math.floor(edge.memoryMb * 0.75)}MiB`,
      ...literals(acme?.dns?.env ?? {}),
      ...Object.fromEntries(dnsSecrets),
    },
    networks: edgeNetworks(environment),
    mounts: [
      { volume: "routes", target: EDGE.routesDirectory },
      ...(acme ? [{ volume: "certificates" as const, target: EDGE.certificatesDirectory }] : []),
    ],
    ports: publishedPorts(environment),
    readOnly: true,
    memoryMb: edge.memoryMb,
    healthCommand: watchedCheck(environment, askAdmin("/ping")),
    startTimeoutMs: 60_000,
    stopTimeoutMs: GRACE_MS + 5000,
    init: false,
    keepsInputOpen: true,
  };
}

/** A chain of scripts, each of which ends by running the rest of its arguments. */
function edgeEntrypoint(environment: Environment): string[] {
  const script = (path: string, args: readonly string[]) =>
    ["sh", "-c", readScript(path), "edge", ...args].map(literal);
  return [
    ...script("traefik/page-server.sh", ["resume", ...PAGE_SERVER_ARGUMENTS]),
    ...(acmeOf(environment) ? script("traefik/retry-certificates.sh", RETRY_CERTIFICATES_ARGUMENTS) : []),
    ...script("traefik/give-up-reserve.sh", [RESERVE.file]),
    ...supervisor({ volume: EDGE.routesDirectory, stopSignal: "TERM", logFilter: "traefik/log-filter.awk" }),
    "traefik",
  ];
}

/** In the order that the provider reads them back in; any other makes every plan replace the edge. */
function publishedPorts({ address, ipv6, ports, tls }: Environment) {
  const listeners = [
    { external: ports.http, internal: EDGE.httpPort },
    ...(tls ? [{ external: ports.https, internal: EDGE.httpsPort }] : []),
  ];
  return listeners.flatMap((listener) =>
    (ipv6 ? [address, "::"] : [address]).map((ip) => ({ ...listener, ip })),
  );
}

/** By default, as many connections as fit in memory when each stalls all its HTTP/2 streams, which is the worst. */
export function connectionLimit({ edge, flood }: Environment): number {
  return flood.connections ?? Math.ceil((100 * edge.memoryMb) / 1024);
}

export function edgeGate(environment: Environment): Gate {
  const { edge, tls } = environment;
  const connections = connectionLimit(environment);
  return connectionGate({ version: imageVersion(edge.image), https: tls !== false, connections });
}

export function edgeRoutes(environment: Environment, hosts: readonly string[]): Routes {
  const { app, domains, edge, flood, join, ports, swarm, tls } = environment;
  // No other container is on the public one, and with IPv6 the state's list of its subnets changes at a refresh.
  const subnets = edgeNetworks(environment)
    .filter((key) => key !== "public")
    .map((key) => `docker_network.${key}.ipam_config[*].subnet`)
    .join(", ");
  const scrapers = swarm ? undefined : expression(`sort(concat(["${LOOPBACK}/32"], ${subnets}))`);
  const own = { certificate: expression(secret("TLS_CERTIFICATE")), key: expression(secret("TLS_KEY")) };
  return traefikRoutes({
    version: join ? ANY_VERSION : imageVersion(edge.image),
    domains,
    flood,
    redirects: redirectsOf(environment),
    basicAuth: passwordOf(environment),
    deny: [...new Set(environment.limits.deny?.map(canonicalRange))],
    noindex: environment.noindex,
    ...(!join && { edge: { gate: edgeGate(environment), scrapers } }),
    app: hasApp(environment) ? replicasOf(environment, hosts) : undefined,
    assets: assetRoutesOf(environment),
    // An app that does not know the header might log it or pass it on.
    proof: { header: EDGE_SECRET_HEADER, value: app?.limiter ? EDGE_PROOF : "" },
    ...(tls && {
      tls: {
        publicPort: ports.https,
        hstsSeconds: Math.floor(tls.hsts / 1000),
        ...(tls.certificate === "own" && { own }),
      },
    }),
  });
}

function replicasOf(environment: AppEnvironment, hosts: readonly string[]): Replicas {
  const { healthPath, port } = environment.app;
  return {
    servers: hosts.map((host) => `http://${host}:${port}`),
    healthPath,
    healthHeaders: { [HEALTH_PASS_HEADER]: healthPass(environment) },
  };
}

function redirectsOf({ redirects, url }: Environment): Redirect[] {
  return [...new Set(Object.values(redirects))].sort().map((hostname) => ({
    sources: Object.keys(redirects).filter((source) => redirects[source] === hostname),
    origin: Object.assign(new URL(url), { hostname }).origin,
  }));
}

function passwordOf(environment: Environment): PasswordSettings | undefined {
  const { basicAuth, url } = environment;
  if (!basicAuth || !hasApp(environment)) return undefined;
  return {
    user: basicAuth.user,
    password: expression(secret(basicAuth.passwordSecret)),
    verifier: { path: new URL(url + verifiedPath(environment)).pathname, password: VERIFIER_PASSWORD },
  };
}

/** As the limiter reads it. Traefik would refuse some of its spellings, and read others differently. */
function canonicalRange(text: string): string {
  const [address, bits] = parseRange(text) as Range;
  return bits === address.toByteArray().length * 8 ? String(address) : `${address}/${bits}`;
}
