import { EDGE, type Listener, LOOPBACK, listeners } from "./layout.ts";
import { isAtLeast } from "./version.ts";

export interface AcmeSettings {
  readonly email?: string;
  readonly server?: string;
  readonly privateAuthority: boolean;
  /** Absent for the HTTP challenge. */
  readonly dns?: { readonly provider: string; readonly resolvers: readonly string[] };
}

export interface StaticSettings {
  readonly version: readonly number[];
  readonly https: boolean;
  readonly acme?: AcmeSettings;
  readonly readTimeoutMs: number;
  readonly idleTimeoutMs: number;
  readonly graceMs: number;
  readonly maxHeaderKb?: number;
}

/** Node takes 16 kB, and HTTP/2 counts 32 bytes more for each header and each cookie. */
const DEFAULT_MAX_HEADER_KB = 18;

/** On a connection; browsers queue the rest. A stalled one holds 75 kB. Beside HTTPS, no browser uses any on the plain port. */
const MAX_STREAMS = 32;

/** Of requests that were slow or failed. log-filter.awk takes out the query and any token, and shows no header. */
const ACCESS_LOG = [
  "format=json",
  "filters.minDuration=1s",
  "filters.statusCodes=500-599",
  "fields.defaultMode=drop",
  ...["ClientAddr", "RequestMethod", "RequestHost", "RequestPath", "DownstreamStatus", "Duration"].map(
    (field) => `fields.names.${field}=keep`,
  ),
  "fields.headers.defaultMode=drop",
  "fields.headers.names.Content-Type=keep",
].map((option) => `--accessLog.${option}`);

/** Traefik's static configuration. Changing it restarts Traefik, so all that can be is in the routes. */
export function traefikFlags(settings: StaticSettings): string[] {
  return [
    "--global.checkNewVersion=false",
    "--global.sendAnonymousUsage=false",
    "--log.level=INFO",
    "--log.noColor=true",
    `--providers.file.directory=${EDGE.routesDirectory}`,
    "--providers.file.watch=true",
    "--providers.providersThrottleDuration=100ms",
    `--entryPoints.admin.address=${EDGE.admin}`,
    "--ping.entryPoint=admin",
    "--api.dashboard=false",
    `--entryPoints.metrics.address=:${EDGE.metricsPort}`,
    "--metrics.prometheus.entryPoint=metrics",
    // Traefik's own router would answer on a guest's network too.
    "--metrics.prometheus.manualRouting=true",
    "--metrics.prometheus.addRoutersLabels=true",
    ...ACCESS_LOG,
    ...listeners(settings.https).flatMap((listener) => entryPoints(listener, settings)),
    ...(settings.acme ? acmeResolver(settings.acme) : []),
  ];
}

function entryPoints(
  { publicName, publicPort, name, address }: Listener,
  settings: StaticSettings,
): string[] {
  const bounds = [
    `transport.respondingTimeouts.readTimeout=${settings.readTimeoutMs}ms`,
    `transport.respondingTimeouts.idleTimeout=${settings.idleTimeoutMs}ms`,
    `transport.lifeCycle.graceTimeOut=${settings.graceMs}ms`,
    `http.maxHeaderBytes=${(settings.maxHeaderKb ?? DEFAULT_MAX_HEADER_KB) * 1024}`,
    `http2.maxConcurrentStreams=${settings.https && name === "web" ? 1 : MAX_STREAMS}`,
  ];
  const outer = [
    `address=:${publicPort}`,
    // A connection that comes before the routes are loaded misses the gate, and would get 404 for as long as it lasts.
    "transport.keepAliveMaxRequests=1",
    ...bounds,
  ];
  const inner = [
    `address=${address}`,
    `proxyProtocol.trustedIPs=${LOOPBACK}`,
    // A router that names no entry point must not land on a public one, ahead of the gate.
    "asDefault=true",
    ...bounds,
    // Traefik would turn a query's ";" into "&". It can send it on only as "%3B", which reads the same.
    "http.encodeQuerySemicolons=true",
    // It would also merge a path's slashes. No router lets a request past the password or a limit by a path's prefix.
    ...(isAtLeast(settings.version, [3, 3, 6]) ? ["http.sanitizePath=false"] : []),
  ];
  return [
    ...outer.map((option) => `--entryPoints.${publicName}.${option}`),
    ...inner.map((option) => `--entryPoints.${name}.${option}`),
  ];
}

function acmeResolver({ email, server, privateAuthority, dns }: AcmeSettings): string[] {
  return [
    `storage=${EDGE.acmeFile}`,
    "keyType=EC256",
    ...(email ? [`email=${email}`] : []),
    ...(server ? [`caServer=${server}`] : []),
    ...(privateAuthority ? [`caCertificates=${EDGE.acmeAuthorityFile}`] : []),
    dns ? `dnsChallenge.provider=${dns.provider}` : "httpChallenge.entryPoint=web",
    // With resolvers of the user's own, those are the ones to ask whether the record has arrived.
    ...(dns?.resolvers.length
      ? [
          `dnsChallenge.resolvers=${dns.resolvers.join(",")}`,
          "dnsChallenge.propagation.disableANSChecks=true",
          "dnsChallenge.propagation.requireAllRNS=true",
        ]
      : []),
  ].map((option) => `--certificatesResolvers.${EDGE.acmeResolver}.acme.${option}`);
}
