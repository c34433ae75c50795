import { acmeOrders, REORDER_TRANSPORT } from "./acme.ts";
import { removedHeaders } from "./address-headers.ts";
import {
  ASSETS_SERVICE,
  ASSETS_TRANSPORT,
  type AssetRoutes,
  assetMiddlewares,
  assetServices,
  isAssetRequest,
} from "./assets.ts";
import { APP_SERVICE, appServices, type BalancerSettings, type Replicas } from "./balancer.ts";
import { IS_DENIED } from "./deny.ts";
import type { Gate } from "./gate.ts";
import { hostRule } from "./hosts.ts";
import { askingFor, IS_PREFLIGHT, type Login, PREFLIGHT_MIDDLEWARES, VERIFIER } from "./password.ts";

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

export interface Redirect {
  readonly sources: readonly string[];
  /** The scheme, host and port that they lead to. */
  readonly origin: string;
}

export interface PasswordSettings extends Login {
  readonly verifier: { readonly path: string; readonly password: string };
}

export interface RouteSettings extends BalancerSettings {
  /** Absent where the environment is only an edge. */
  readonly app?: Replicas | undefined;
  readonly assets?: AssetRoutes | undefined;
  /** With none, the app gets every host name. */
  readonly domains: readonly string[];
  readonly tls?: TlsSettings;
  readonly flood: FloodLimits;
  readonly redirects: readonly Redirect[];
  readonly basicAuth?: PasswordSettings;
  /** Addresses and ranges, in canonical form. */
  readonly deny: readonly string[];
  readonly noindex: boolean;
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
    /** Absent with no app, as Traefik refuses an empty section. */
    readonly services?: Readonly<Record<string, object>>;
    readonly serversTransports?: Readonly<Record<string, object>>;
  };
  /** The ranges that `IS_DENIED` stands for, with spaces between. Traefik never gets this: see `asWritten`. */
  readonly denied?: string;
  /** Absent in a guest's routes. */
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

const ANY_REQUEST = "PathPrefix(`/`)";
/** Above the app's routers and their twins in maintenance, which go by the rule's length, and below any guest's. */
const PRIORITY = { redirect: 800_000, deny: 900_000 };

/** Traefik's dynamic configuration, which it reloads without dropping a connection. */
export function traefikRoutes(settings: RouteSettings): Routes {
  const { app, assets, edge, tls } = settings;
  const whole = edge && edgeParts(settings, edge);
  return {
    http: {
      routers: { ...whole?.routers, ...routers(settings) },
      middlewares: { ...floodMiddlewares(settings.flood), ...middlewares(settings), ...whole?.middlewares },
      ...(app && { services: { ...appServices(app, settings), ...(assets && assetServices(assets)) } }),
      serversTransports: {
        // A short idle time stays under any app's keep-alive, and makes "no connection" mean "drained".
        app: { forwardingTimeouts: { dialTimeout: "1s", idleConnTimeout: "1s" } },
        ...(assets && ASSETS_TRANSPORT),
        ...(edge && tls && !tls.own && REORDER_TRANSPORT),
      },
    },
    ...(settings.deny.length > 0 && { denied: settings.deny.join(" ") }),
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

const anyHost = (names: readonly string[]) => names.map(hostRule).join(" || ") || ANY_REQUEST;

function hostsIn({ domains, redirects }: RouteSettings): string[] {
  return [...domains, ...redirects.flatMap(({ sources }) => sources)];
}

function routers(settings: RouteSettings): Record<string, Router> {
  const all = { ...(settings.app && appRouters(settings)), ...answeringRouters(settings) };
  if (!settings.noindex) return all;
  // First, so that the flood limit's refusals have it too.
  const marked = ({ middlewares = [], ...router }: Router) => ({
    ...router,
    middlewares: ["noindex", ...middlewares],
  });
  return Object.fromEntries(Object.entries(all).map(([name, router]) => [name, marked(router)]));
}

/** One router serves all domains, because each router has flood budgets of its own. It orders every certificate. */
function appRouters(settings: RouteSettings): Record<string, Router> {
  const { assets, basicAuth, domains, tls } = settings;
  const rule = anyHost(domains);
  const toApp = (...guards: string[]) => ({
    ...limited(tls ? "websecure" : "web", "headers", ...guards, "retry"),
    rule,
    service: APP_SERVICE,
  });
  const app = basicAuth ? toApp("password") : toApp();
  return {
    app: tls ? { ...app, tls: tls.own ? {} : acmeOrders(hostsIn(settings)) } : app,
    ...(tls && { "to-https": { ...limited("web", "to-https"), rule } }),
    ...(assets && {
      assets: {
        ...app,
        rule: `(${rule}) && ${isAssetRequest(assets)}`,
        service: ASSETS_SERVICE,
        ...(tls && { tls: {} }),
      },
    }),
    ...(basicAuth && {
      preflight: {
        ...toApp(...Object.keys(PREFLIGHT_MIDDLEWARES)),
        rule: `(${rule}) && ${IS_PREFLIGHT}`,
        ...(tls && { tls: {} }),
      },
      verify: {
        ...toApp("verify-password"),
        rule: `(${rule}) && Method(\`GET\`) && Path(\`${basicAuth.verifier.path}\`) && Header(\`${VERIFIER.header}\`, \`1\`)`,
        ...(tls && { tls: {} }),
      },
    }),
  };
}

/** Those that answer in the app's place, on both ports. Each is named for the middleware that answers. */
function answeringRouters(settings: RouteSettings): Record<string, Router> {
  const { app, deny, redirects, tls } = settings;
  // Otherwise the app's router orders the certificates.
  const orders = (sources: readonly string[]) => (!app && !tls?.own ? acmeOrders(sources) : {});
  const answering = (name: string, rule: string, priority: number, secured = {}): Record<string, Router> => ({
    [name]: { ...limited("web", name), rule, priority },
    ...(tls && {
      [`${name}-tls`]: { ...limited("websecure", "headers", name), rule, priority, tls: secured },
    }),
  });
  return Object.assign(
    deny.length > 0
      ? answering("deny", `(${anyHost(hostsIn(settings))}) && ${IS_DENIED}`, PRIORITY.deny)
      : {},
    ...redirects.map(({ sources }, index) =>
      answering(`redirect-${index}`, anyHost(sources), PRIORITY.redirect, orders(sources)),
    ),
  );
}

/** Traefik has no fixed response; an allow list that nobody is on gives one. */
export function refusing(rejectStatusCode: number): object {
  return { ipAllowList: { sourceRange: ["0.0.0.0/32"], rejectStatusCode } };
}

/** What an edge has once, however many sites it serves. */
function edgeParts({ app, domains, tls }: RouteSettings, { scrapers }: EdgeSettings) {
  const hasUnknownHosts = !app || domains.length > 0;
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
    ...(hasUnknownHosts && { "unknown-host": unknownHost("web") }),
    ...(tls && { "unknown-host-tls": { ...unknownHost("websecure"), tls: {} } }),
  };
  const middlewares = {
    ...(hasUnknownHosts && { "not-found": refusing(404) }),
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

function middlewares({ assets, basicAuth, deny, noindex, proof, redirects, tls }: RouteSettings) {
  const removed = Object.fromEntries(removedHeaders().map((header) => [header, ""]));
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
    ...Object.fromEntries(redirects.map(({ origin }, index) => [`redirect-${index}`, redirectingTo(origin)])),
    ...(basicAuth && {
      ...PREFLIGHT_MIDDLEWARES,
      password: askingFor(basicAuth),
      "verify-password": askingFor({ user: VERIFIER.user, password: basicAuth.verifier.password }),
    }),
    ...(assets && assetMiddlewares(assets, refusing(404))),
    ...(deny.length > 0 && { deny: refusing(403) }),
    ...(noindex && { noindex: { headers: { customResponseHeaders: { "X-Robots-Tag": "noindex" } } } }),
  };
}

/** The slash is the replacement's own, so nothing in a request can add to the host. */
function redirectingTo(origin: string): object {
  return { redirectRegex: { regex: "^https?://[^/?]*/?(.*)", replacement: `${origin}/$1`, permanent: true } };
}
