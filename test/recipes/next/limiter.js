import { createLimiter } from "firsthop/middleware";

// Made on first use, since `next build` runs modules in production mode without the production env.
// Kept on globalThis, since Next.js may load this module once per route.
export const limited = (handler) => (request, context) => {
  globalThis.limiter ??= createLimiter();
  return globalThis.limiter.handle(request, () => handler(request, context));
};
