/** How requests are shared among the app's replicas. */

/** The name, in the routes, of the service and of its transport. */
export const APP_SERVICE = "app";

export interface BalancerSettings {
  readonly servers: readonly string[];
  readonly healthPath: string;
  readonly healthHeaders: Readonly<Record<string, string>>;
  readonly domains: readonly string[];
  readonly tls?: object;
}

/** A replica that fails its health path is left out, unless all do: that would turn a slow app into a dead one. */
export function appServices(settings: BalancerSettings): Record<string, object> {
  const { servers, healthPath, healthHeaders, domains, tls } = settings;
  const loadBalancer = { servers: servers.map((url) => ({ url })), serversTransport: APP_SERVICE };
  if (servers.length === 1) return { app: { loadBalancer } };
  const healthCheck = {
    path: healthPath,
    interval: "1s",
    timeout: "3s",
    ...(domains[0] && { hostname: domains[0] }),
    headers: { ...healthHeaders, ...(tls && { "X-Forwarded-Proto": "https" }) },
  };
  return {
    // With no `errors` setting, a failover never sends a request twice.
    app: { failover: { service: "app-healthy", fallback: "app-any" } },
    "app-healthy": { loadBalancer: { ...loadBalancer, healthCheck } },
    "app-any": { loadBalancer },
  };
}
