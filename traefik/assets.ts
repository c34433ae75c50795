/** The routes that keep earlier releases' files served. The app is asked first, and the asset server after its 404. */
import { APP_SERVICE } from "./balancer.ts";

/** The first Traefik whose failover goes by a response's status, and whose services take middlewares. */
export const ASSETS_SINCE = [3, 7];

/** The name, in the routes, of the router, its service and the transport. */
export const ASSETS_SERVICE = "assets";

/** What each source answers for a file that it lacks. The asset server redirects a folder's name. */
const MISSES = { app: ["404"], kept: ["301-303", "400-599"] };

/** httpd queues few connections, so one of a burst may open only at its second or third try, after 1 or 3 seconds. */
export const ASSETS_TRANSPORT = { [ASSETS_SERVICE]: { forwardingTimeouts: { dialTimeout: "5s" } } };

export interface AssetRoutes {
  readonly prefixes: readonly string[];
  /** The asset server's origin, and the path under which it has the site's files. */
  readonly server: string;
  readonly root: string;
}

export function isAssetRequest({ prefixes }: AssetRoutes): string {
  const paths = prefixes.map((prefix) => `PathPrefix(\`${prefix}/\`)`).join(" || ");
  return `(Method(\`GET\`) || Method(\`HEAD\`)) && (${paths})`;
}

/** A header middleware marks every status alike, so a miss goes on to a third service, whose answer is not cached. */
export function assetServices({ server }: AssetRoutes): Record<string, object> {
  const loadBalancer = { servers: [{ url: server }], serversTransport: ASSETS_SERVICE };
  const failover = (service: string, fallback: string, status: readonly string[]) => ({
    // Traefik holds a request's body in memory to send it again, by default whatever its size.
    failover: { service, fallback, errors: { status, maxRequestBodyBytes: 1024 } },
  });
  return {
    [ASSETS_SERVICE]: failover("assets-current", "assets-earlier", MISSES.app),
    "assets-current": { weighted: { services: [{ name: APP_SERVICE }] }, middlewares: ["assets-app-miss"] },
    "assets-earlier": failover("assets-kept", "assets-missing", MISSES.kept),
    "assets-kept": { loadBalancer, middlewares: ["assets-kept-miss", "assets-root", "assets-cached"] },
    "assets-missing": { loadBalancer, middlewares: ["assets-uncached", "assets-not-found"] },
  };
}

export function assetMiddlewares({ root }: AssetRoutes, notFound: object): Record<string, object> {
  const caching = (value: string) => ({ headers: { customResponseHeaders: { "Cache-Control": value } } });
  // A failover passes on the flush of a streamed answer that it discards, and the client gets 200 with no headers.
  const withoutBody = (status: readonly string[]) => ({ errors: { status, service: "noop@internal" } });
  return {
    "assets-app-miss": withoutBody(MISSES.app),
    "assets-kept-miss": withoutBody(MISSES.kept),
    "assets-root": { addPrefix: { prefix: root } },
    // Without "public", which would let a shared cache pass on what is behind a password.
    "assets-cached": caching("max-age=31536000, immutable"),
    "assets-uncached": caching("no-store"),
    "assets-not-found": notFound,
  };
}
