import { EDGE } from "./layout.ts";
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
}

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
    ...publicEntryPoint("web", EDGE.httpPort, settings),
    ...(settings.https ? publicEntryPoint("websecure", EDGE.httpsPort, settings) : []),
    ...(settings.acme ? acmeResolver(settings.acme) : []),
  ];
}

function publicEntryPoint(name: string, port: number, settings: StaticSettings): string[] {
  return [
    `address=:${port}`,
    `transport.respondingTimeouts.readTimeout=${settings.readTimeoutMs}ms`,
    `transport.respondingTimeouts.idleTimeout=${settings.idleTimeoutMs}ms`,
    `transport.lifeCycle.graceTimeOut=${settings.graceMs}ms`,
    // Some servers read X_Real_Ip as X-Real-Ip. Older Traefik exits on this option.
    ...(isAtLeast(settings.version, [3, 7, 12]) ? ["http.aliasHeadersStrategy=delete"] : []),
  ].map((option) => `--entryPoints.${name}.${option}`);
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
