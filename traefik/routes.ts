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

export interface RouteSettings extends BalancerSettings {
  /** With none, every host name is served. */
  readonly domains: readonly string[];
  readonly tls?: TlsSettings;
  readonly flood: FloodLimits;
  readonly gate: Gate;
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
    readonly options: object;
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
  const { tls } = settings;
  return {
    http: {
      routers: routers(settings),
      middlewares: { ...floodMiddlewares(settings.flood), ...middlewares(settings) },
      services: appServices(settings),
      serversTransports: {
        // A short idle time stays under any app's keep-alive, and makes "no connection" mean "drained".
        app: { forwardingTimeouts: { dialTimeout: "1s", idleConnTimeout: "1s" } },
        ...(tls && !tls.own && REORDER_TRANSPORT),
      },
    },
    tcp: settings.gate,
    ...(tls && {
      tls: {
        options: { default: { minVersion: "VersionTLS12" } },
        ...(tls.own && { certificates: [{ certFile: tls.own.certificate, keyFile: tls.own.key }] }),
      },
    }),
  };
}

/** One router serves all domains, because each router has flood budgets of its own. */
function routers({ domains, tls }: RouteSettings): Record<string, Router> {
  const rule = domains.map(hostRule).join(" || ") || ANY_REQUEST;
  const limited = (entryPoint: string, ...then: string[]) => ({
    entryPoints: [entryPoint],
    middlewares: [...FLOOD_MIDDLEWARES, ...then],
    service: "noop@internal",
  });
  const unknownHost = (entryPoint: string) => ({
    ...limited(entryPoint, "not-found"),
    rule: ANY_REQUEST,
    priority: 1,
  });
  const app = { ...limited(tls ? "websecure" : "web", "headers", "retry"), rule, service: APP_SERVICE };
  return {
    admin: { entryPoints: ["admin"], rule: "PathPrefix(`/api`)", service: "api@internal" },
    app: tls ? { ...app, tls: tls.own ? {} : acmeOrders(domains) } : app,
    ...(domains.length > 0 && { "unknown-host": unknownHost("web") }),
    ...(tls && {
      "to-https": { ...limited("web", "to-https"), rule },
      "unknown-host-tls": { ...unknownHost("websecure"), tls: {} },
    }),
  };
}

function floodMiddlewares({ perSecond, burst, inFlight }: FloodLimits) {
  // Without this, inFlightReq counts by Host and IPv6 clients get a budget per address.
  const sourceCriterion = { ipStrategy: { ipv6Subnet: 64 } };
  return {
    "flood-rate": { rateLimit: { average: perSecond, period: "1s", burst, sourceCriterion } },
    "flood-in-flight": { inFlightReq: { amount: inFlight, sourceCriterion } },
  };
}

function middlewares({ domains, tls, proof }: RouteSettings) {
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
    // Traefik has no fixed response; an allow list that nobody is on gives one.
    ...(domains.length > 0 && {
      "not-found": { ipAllowList: { sourceRange: ["0.0.0.0/32"], rejectStatusCode: 404 } },
    }),
    ...(tls && {
      "to-https": { redirectScheme: { scheme: "https", port: String(tls.publicPort), permanent: true } },
    }),
  };
}
