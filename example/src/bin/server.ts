import type { Server } from "node:http";
import start from "@tanstack/react-start/server-entry";
import { serve } from "srvx/node";
import { staticMiddleware } from "srvx/static";
import { limiter } from "../server/auth.ts";
import { stopping } from "../server/stopping.ts";
import { onStop } from "./on-stop.ts";

const YEAR_SECONDS = 365 * 24 * 60 * 60;

// Vite puts a hash of its content in each asset's name.
const assets = staticMiddleware({
  dir: `${import.meta.dirname}/public`,
  maxAge: YEAR_SECONDS,
  immutable: true,
});

await limiter.ready();

const server = serve({
  fetch: (request) => start.fetch(request),
  middleware: [(request, next) => (request.url.includes("/assets/") ? assets(request, next) : next())],
  // Traefik ends TLS, and the CSRF check compares Origin with the URL that the browser used.
  trustProxy: true,
  // Longer than the 90 s for which Traefik keeps an idle connection, so that Traefik closes it first.
  node: { keepAliveTimeout: 120_000 },
  gracefulShutdown: false,
});
const http = server.node?.server as Server;
await server.ready();

onStop(() => {
  stopping.abort();
  // A connection whose response ends after close() would otherwise be kept alive.
  setInterval(() => http.closeIdleConnections(), 50);
  return server.close();
});
