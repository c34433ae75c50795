import type { App } from "./app.ts";

const CREATE = 'import { createLimiter } from "firsthop/middleware";';

const NODE = `${CREATE}
import { nodeLimiter } from "firsthop/node";

app.use(nodeLimiter(createLimiter())); // before the routes and body parsers`;

const FETCH = `${CREATE}

const limiter = createLimiter();
export default { fetch: (request) => limiter.handle(request, () => app.fetch(request)) };`;

const BY_PACKAGE: Record<string, string> = {
  "@tanstack/react-start": `// src/start.ts
import { createCsrfMiddleware, createMiddleware, createStart } from "@tanstack/react-start";
${CREATE}
import { limitRequests } from "firsthop/start";

const limiter = createLimiter();
const rateLimit = createMiddleware().server(limitRequests(limiter));
const csrf = createCsrfMiddleware({ filter: ({ handlerType }) => handlerType === "serverFn" });
export const startInstance = createStart(() => ({ requestMiddleware: [rateLimit, csrf] }));`,
  next: `${CREATE}

// Wrap each route handler: export const POST = limited(async (request) => …);
export const limited = (handler) => (request, context) => {
  globalThis.limiter ??= createLimiter();
  return globalThis.limiter.handle(request, () => handler(request, context));
};`,
  hono: FETCH,
  express: NODE,
};

/** The lines that put the limiter into this app. */
export function wiring({ packages }: App): string {
  const found = Object.entries(BY_PACKAGE).find(([name]) => packages.has(name));
  const lines = found?.[1] ?? `// With Express or Connect:\n${NODE}\n\n// With a Fetch handler:\n${FETCH}`;
  if (!packages.has("better-auth")) return lines;
  return `${lines}

// With Better Auth, also install @better-auth/redis-storage and add the plugin:
import { firsthop } from "firsthop/better-auth";
export const auth = betterAuth({ database, plugins: [firsthop(limiter)] });`;
}
