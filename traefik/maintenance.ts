/** The routes that put a 503 page in front of one site. They are in a file of their own, beside the site's routes. */
import { EDGE } from "./layout.ts";
import { PAGE_SERVER } from "./page-server.ts";
import { type Router, type Routes, refusing } from "./routes.ts";
import type { ServedRoutes } from "./served.ts";

export interface Maintenance {
  readonly since: string;
  readonly retryAfterSeconds: number;
  /** Addresses and ranges that still reach the app. */
  readonly allow: readonly string[];
  /** The team's own, in base64, which means nothing to a template or to YAML. */
  readonly page?: string | undefined;
}

/** Room that is given up for the page and its routes when the disk is full. Traefik does not watch that folder. */
export const RESERVE = { file: `${PAGE_SERVER.directory}/reserve`, bytes: 2 * 2 ** 20 } as const;

/** On every answer that a site in maintenance gives in the app's place: the page, a request for the password, a 429. */
export const MAINTENANCE_HEADER = "Firsthop-Maintenance";

const DEFAULT_PAGE = `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Down for maintenance</title>
<body style="font: 1.1rem/1.5 system-ui, sans-serif; margin: 20vh 1rem; text-align: center">
<h1>Down for maintenance</h1>
<p>This site will be back soon. Please try again later.</p>
</body>
</html>
`;

/** The page is asked for with the visitor's headers. These would get part of it, or none. */
const UNSENT_HEADERS = [
  "Range",
  "If-None-Match",
  "If-Modified-Since",
  "Expect",
  "Upgrade",
  "Authorization",
  "Cookie",
];
const UNSHOWN_HEADERS = ["Accept-Ranges", "ETag", "Last-Modified"];

/** `site` is the environment's name. None has an underscore, so no site's prefix starts another's. */
const prefixOf = (site: string) => `maintenance_${site}_`;

export function maintenanceFiles(site: string) {
  return {
    routes: `${EDGE.routesDirectory}/maintenance_${site}.yml`,
    page: `${PAGE_SERVER.directory}/${site}.html`,
    pageUrl: `http://${PAGE_SERVER.address}/${site}.html`,
  };
}

export function pageOf({ page }: Maintenance): string {
  return page === undefined ? DEFAULT_PAGE : Buffer.from(page, "base64").toString();
}

/** Each router that leads to the app gets a twin just above it. Whoever is allowed does not match the twin. */
export function maintenanceRoutes(site: string, maintenance: Maintenance, { http }: Routes): Routes {
  const prefix = prefixOf(site);
  const removed = (headers: readonly string[]) => Object.fromEntries(headers.map((header) => [header, ""]));
  const mark = { [`${prefix}mark`]: { headers: { customResponseHeaders: { [MAINTENANCE_HEADER]: "on" } } } };
  const middlewares = {
    [`${prefix}headers`]: {
      headers: {
        customRequestHeaders: removed(UNSENT_HEADERS),
        customResponseHeaders: {
          ...removed(UNSHOWN_HEADERS),
          "Retry-After": String(maintenance.retryAfterSeconds),
          "Cache-Control": "no-store",
          "Content-Type": "text/html; charset=utf-8",
        },
      },
    },
    // The status stays 503 whatever becomes of the page's server.
    [`${prefix}page`]: { errors: { status: ["503"], service: `${prefix}page`, query: `/${site}.html` } },
    [`${prefix}refuse`]: refusing(503),
  };
  const allowed = maintenance.allow.map((range) => `ClientIP(\`${range}\`)`).join(" || ");
  const twin = ({ entryPoints, rule, priority, tls, middlewares: own = [] }: Router): Router => ({
    entryPoints,
    rule: allowed ? `(${rule}) && !(${allowed})` : rule,
    // Traefik's default is the rule's length.
    priority: (priority || rule.length) + 1,
    middlewares: [...Object.keys(mark), ...own, ...Object.keys(middlewares)],
    service: "noop@internal",
    // The same options, or Traefik drops both routers'. Certificates stay the original's to order.
    ...(tls && { tls: "options" in tls ? { options: tls.options } : {} }),
  });
  const twins = Object.entries(http.routers)
    .filter(([, { service }]) => !service.endsWith("@internal"))
    .map(([name, router]) => [prefix + name, twin(router)]);
  const services = {
    [`${prefix}page`]: { loadBalancer: { servers: [{ url: `http://${PAGE_SERVER.address}` }] } },
  };
  return { http: { routers: Object.fromEntries(twins), middlewares: { ...mark, ...middlewares }, services } };
}

/** The first line is a comment with all that was asked for, so that the rest can be made again for other routes. */
export function maintenanceText(site: string, maintenance: Maintenance, routes: Routes): string {
  const { since, retryAfterSeconds, allow, page } = maintenance;
  const asked = JSON.stringify({ since, retryAfterSeconds, allow, page });
  return `# ${asked}\n${JSON.stringify(maintenanceRoutes(site, maintenance, routes))}\n`;
}

/** Undefined for any text that `maintenanceText` did not begin. */
export function maintenanceIn(text: string): Maintenance | undefined {
  const asked =
    /^# (\{"since":"[\d:.TZ-]+","retryAfterSeconds":[1-9]\d*,"allow":\[(?:"[\da-f:./]+"(?:,"[\da-f:./]+")*)?\](?:,"page":"[\w+/=]+")?\})\n/.exec(
      text,
    )?.[1];
  return asked === undefined ? undefined : JSON.parse(asked);
}

/** Both sets of routers at once, for the moment in which the one replaces the other. */
export function spanning(before: Routes, after: Routes): Routes {
  const leaving = Object.entries(before.http.routers)
    .filter(([name, router]) => JSON.stringify(router) !== JSON.stringify(after.http.routers[name]))
    .map(([name, router]) => [`${name}-before`, router]);
  return { http: { ...after.http, routers: { ...Object.fromEntries(leaving), ...after.http.routers } } };
}

/** What Traefik serves for a site's maintenance, and all else. */
export function splitServed(
  site: string,
  served: ServedRoutes,
): Record<"maintenance" | "rest", ServedRoutes> {
  const part = (isMaintenance: boolean) =>
    Object.fromEntries(
      Object.entries(served).map(([section, parts]) => [
        section,
        Object.fromEntries(
          Object.entries(parts).filter(([name]) => name.startsWith(prefixOf(site)) === isMaintenance),
        ),
      ]),
    );
  return { maintenance: part(true), rest: part(false) };
}
