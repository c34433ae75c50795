import { createCsrfMiddleware, createMiddleware, createStart } from "@tanstack/react-start";
import { limitRequests } from "firsthop/start";
import { limiter } from "./server/auth.ts";

const rateLimit = createMiddleware().server(limitRequests(limiter));

// Defining this file drops Start's own CSRF middleware.
const csrf = createCsrfMiddleware({
  filter: ({ handlerType, request, pathname }) => {
    if (handlerType === "serverFn") return true;
    // Better Auth checks origins itself, and some providers post to its callback from their own site.
    if (request.method === "GET" || request.method === "HEAD" || pathname.startsWith("/api/auth/"))
      return false;
    // A browser names the origin of every write. An API client need not.
    return request.headers.has("origin") || request.headers.has("sec-fetch-site");
  },
});

export const startInstance = createStart(() => ({ requestMiddleware: [rateLimit, csrf] }));
