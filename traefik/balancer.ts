/** How requests are shared among the app's replicas. */
import { isAtLeast } from "./version.ts";

/** The name, in the routes, of the service and of its transport. */
export const APP_SERVICE = "app";

export interface Replicas {
  readonly servers: readonly string[];
  readonly healthPath: string;
  readonly healthHeaders: Readonly<Record<string, string>>;
}

export interface BalancerSettings {
  readonly version: readonly number[];
  readonly domains: readonly string[];
  readonly tls?: object;
}

/**
 * Requests go to the replicas that answer their health path promptly, or else to those that answer it late: a slow
 * app must not be turned into a dead one. With neither, Traefik answers 503 itself.
 */
export function appServices(
  { servers, healthPath, healthHeaders }: Replicas,
  { version, domains, tls }: BalancerSettings,
): Record<string, object> {
  const loadBalancer = { servers: servers.map((url) => ({ url })), serversTransport: APP_SERVICE };
  const checked = (patience: object) => ({
    loadBalancer: {
      ...loadBalancer,
      healthCheck: {
        path: healthPath,
        interval: "1s",
        ...(domains[0] && { hostname: domains[0] }),
        headers: { ...healthHeaders, ...(tls && { "X-Forwarded-Proto": "https" }) },
        ...patience,
      },
    },
  });
  const patiently = (interval: string) =>
    checked({
      interval,
      timeout: "15s",
      // A redirect to the site's own address would meet the 503, and so keep it up for good.
      followRedirects: false,
      // Until it is asked again, a replica that is back gets no requests.
      ...(isAtLeast(version, [3, 5]) && { unhealthyInterval: "200ms" }),
    });
  if (servers.length === 1) return { app: patiently("1s") };
  return {
    // With no `errors` setting, a failover never sends a request twice.
    app: { failover: { service: "app-healthy", fallback: "app-any" } },
    "app-healthy": checked({ timeout: "3s" }),
    // This check only decides between a 503 and a failing replica's own answer, and each request costs an idle app.
    "app-any": patiently("5s"),
  };
}

/** Each replica's `host:port`, from the services of a site's routes. `prefix` is a guest's. */
export function replicasIn(services: Readonly<Record<string, object>> | undefined, prefix: string): string[] {
  const service = services?.[`${prefix}app-any`] ?? services?.[prefix + APP_SERVICE];
  return [...JSON.stringify(service ?? {}).matchAll(/"url":"http:\/\/([^"]+)"/g)].map(
    ([, replica = ""]) => replica,
  );
}
