import { acmeOrders, REORDER_TRANSPORT } from "./acme.ts";
import { APP_SERVICE, appServices, type BalancerSettings } from "./balancer.ts";
import type { Gate } from "./gate.ts";
import { hostRule } from "./hosts.ts";

export interface FloodLimits {
  readonly perSecond: number;
  readonly burst: number;
  readonly inFlight: number;
  /** Absent where the edge's memory decides. */
  readonly connections?: number;
}

export interface TlsSettings {
  readonly publicPort: number;
  readonly hstsSeconds: number;
  /** Absent where ACME supplies the certificate. */
  readonly own?: { readonly certificate: string; readonly key: string };
}

export interface EdgeSettings {
  readonly gate: Gate;
  /** The address ranges that may read the metrics, or a template for them. Absent where there can be no guests. */
  readonly scrapers?: string | readonly string[];
}

export interface RouteSettings extends BalancerSettings {
  /** With none, every host name is served. */
  readonly domains: readonly string[];
  readonly tls?: TlsSettings;
  readonly flood: FloodLimits;
  /** Absent for a guest, whose routes have nothing that is the whole edge's. */
  readonly edge?: EdgeSettings;
  /** Shows the app that a request came through the edge. With an empty value, the header is removed. */
  readonly proof: { readonly header: string; readonly value: string };
}

export interface Router {
  readonly entryPoints: readonly string[];
  readonly rule: string;
  readonly service: string;
  readonly middlewares?: readonly string[];
  readonly priority?: number;
  readonly tls?: object;
}

export interface Routes {
  readonly http: {
    readonly routers: Readonly<Record<string, Router>>;
    readonly middlewares: Readonly<Record<string, object>>;
    readonly services: Readonly<Record<string, object>>;
    readonly serversTransports?: Readonly<Record<string, object>>;
  };
  /** Absent in the routes of an earlier firsthop. */
  readonly tcp?: Gate;
  readonly tls?: {
    readonly options?: object;
    readonly certificates?: { certFile: string; keyFile: string }[];
  };
}

export const NO_ROUTES: Routes = { http: { routers: {}, middlewares: {}, services: {} } };

/** Of a routes file's text. Undefined before the first release, or if it was edited into something else. */
export function routesIn(text: string): Routes | undefined {
  try {
    const routes: Routes = JSON.parse(text);
    const isRouter = ({ rule, service }: Router) => typeof rule === "string" && typeof service === "string";
    return Object.values(routes.http.routers).every(isRouter) ? routes : undefined;
  } catch {
    return undefined;
  }
}

export const FLOOD_MIDDLEWARES = ["flood-rate", "flood-in-flight"] as const;

/** Traefik overwrites X-Real-Ip and X-Forwarded-For itself, and passes these on as the client wrote them. */
export const FORGEABLE_HEADERS = [
  "CF-Connecting-IP",
  "CF-Connecting-IPv6",
  "CF-Pseudo-IPv4",
  "Client-IP",
  "CloudFront-Viewer-Address",
  "DO-Connecting-IP",
  "Fastly-Client-IP",
  "Fly-Client-IP",
  "Forwarded",
  "Forwarded-For",
  "True-Client-IP",
  "X-AppEngine-User-IP",
  "X-Azure-ClientIP",
  "X-Client-IP",
  "X-Cluster-Client-IP",
  "X-Envoy-External-Address",
  "X-Forwarded",
  "X-NF-Client-Connection-IP",
  "X-Original-Forwarded-For",
  "X-Original-URL",
  "X-Originating-IP",
  "X-Remote-Addr",
  "X-Remote-IP",
  "X-Rewrite-URL",
  "X-Vercel-Forwarded-For",
] as const;

const ANY_REQUEST = "PathPrefix(`/`)";

/** Traefik's dynamic configuration, which it reloads without dropping a connection. */
export function traefikRoutes(settings: RouteSettings): Routes {
  const { edge, tls } = settings;
  const whole = edge && edgeParts(settings, edge);
  return {
    http: {
      routers: { ...whole?.routers, ...routers(settings) },
      middlewares: { ...floodMiddlewares(settings.flood), ...middlewares(settings), ...whole?.middlewares },
      services: appServices(settings),
      serversTransports: {
        // A short idle time stays under any app's keep-alive, and makes "no connection" mean "drained".
        app: { forwardingTimeouts: { dialTimeout: "1s", idleConnTimeout: "1s" } },
        ...(edge && tls && !tls.own && REORDER_TRANSPORT),
      },
    },
    ...(edge && { tcp: edge.gate }),
    ...(tls && {
      tls: {
        ...(edge && { options: { default: { minVersion: "VersionTLS12" } } }),
        ...(tls.own && { certificates: [{ certFile: tls.own.certificate, keyFile: tls.own.key }] }),
      },
    }),
  };
}

function limited(entryPoint: string, ...then: string[]) {
  return {
    entryPoints: [entryPoint],
    middlewares: [...FLOOD_MIDDLEWARES, ...then],
    service: "noop@internal",
  };
}

/** One router serves all domains, because each router has flood budgets of its own. */
function routers({ domains, tls }: RouteSettings): Record<string, Router> {
  const rule = domains.map(hostRule).join(" || ") || ANY_REQUEST;
  const app = { ...limited(tls ? "websecure" : "web", "headers", "retry"), rule, service: APP_SERVICE };
  return {
    app: tls ? { ...app, tls: tls.own ? {} : acmeOrders(domains) } : app,
    ...(tls && { "to-https": { ...limited("web", "to-https"), rule } }),
  };
}

/** What an edge has once, however many sites it serves. */
function edgeParts({ domains, tls }: RouteSettings, { scrapers }: EdgeSettings) {
  const unknownHost = (entryPoint: string) => ({
    ...limited(entryPoint, "not-found"),
    rule: ANY_REQUEST,
    priority: 1,
  });
  const routers: Record<string, Router> = {
    admin: { entryPoints: ["admin"], rule: "PathPrefix(`/api`)", service: "api@internal" },
    metrics: {
      entryPoints: ["metrics"],
      rule: "PathPrefix(`/metrics`)",
      service: "prometheus@internal",
      ...(scrapers && { middlewares: ["scrapers"] }),
    },
    ...(domains.length > 0 && { "unknown-host": unknownHost("web") }),
    ...(tls && { "unknown-host-tls": { ...unknownHost("websecure"), tls: {} } }),
  };
  const middlewares = {
    // Traefik has no fixed response; an allow list that nobody is on gives one.
    ...(domains.length > 0 && {
      "not-found": { ipAllowList: { sourceRange: ["0.0.0.0/32"], rejectStatusCode: 404 } },
    }),
    ...(scrapers && { scrapers: { ipAllowList: { sourceRange: scrapers } } }),
  };
  return { routers, middlewares };
}

function floodMiddlewares({ perSecond, burst, inFlight }: FloodLimits) {
  // Without this, inFlightReq counts by Host and IPv6 clients get a budget per address.
  const sourceCriterion = { ipStrategy: { ipv6Subnet: 64 } };
  return {
    "flood-rate": { rateLimit: { average: perSecond, period: "1s", burst, sourceCriterion } },
    "flood-in-flight": { inFlightReq: { amount: inFlight, sourceCriterion } },
  };
}

function middlewares({ tls, proof }: RouteSettings) {
  const removed = Object.fromEntries(FORGEABLE_HEADERS.map((header) => [header, ""]));
  return {
    headers: {
      headers: {
        customRequestHeaders: { ...removed, [proof.header]: proof.value },
        ...(tls && { stsSeconds: tls.hstsSeconds }),
      },
    },
    // Only requests that never reached a replica are sent again.
    retry: { retry: { attempts: 5 } },
    ...(tls && {
      "to-https": { redirectScheme: { scheme: "https", port: String(tls.publicPort), permanent: true } },
    }),
  };
}
