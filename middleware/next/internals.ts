/** What Next.js offers no API for. test/recipes/next.test.ts holds each to the version that is tested. */
import type { IncomingMessage } from "node:http";

const SERVERS = Symbol.for("@next/router-server-methods");
const REQUEST_META = Symbol.for("NextInternalRequestMeta");

/** Known once the server has started. */
export function nextBasePath(): string | undefined {
  const servers = (globalThis as { [SERVERS]?: Record<string, { nextConfig?: { basePath?: string } }> })[
    SERVERS
  ];
  // A bundler writes in the variable. It is missing where firsthop is left out of the bundle.
  return process.env.__NEXT_ROUTER_BASEPATH || Object.values(servers ?? {})[0]?.nextConfig?.basePath;
}

/**
 * Next.js makes a route handler's `request.url` from the address that it listens on, such as 0.0.0.0:3000. This gives it
 * the host that the client asked for. Middleware keeps the inner one, by which Next.js tells a rewrite from a proxy.
 */
export function setPublicOrigin(incoming: IncomingMessage): void {
  const { host } = incoming.headers;
  if (!host || !URL.canParse(`http://${host}`) || host.includes("@")) return;
  let inner: string | undefined;
  const meta = {
    middlewareInvoke: false,
    get initURL() {
      return this.middlewareInvoke
        ? inner
        : inner?.replace(/^(https?:\/\/)[^/]+/, (_, scheme) => scheme + host);
    },
    set initURL(url) {
      inner = url;
    },
  };
  Object.assign(incoming, { [REQUEST_META]: meta });
}
