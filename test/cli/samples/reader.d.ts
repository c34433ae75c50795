/** What the manual's samples leave to the reader, or to an earlier sample on the same page. */
type Description = import("firsthop/stacks").Description;
type LimitSettings = import("firsthop/middleware").LimitSettings;
type Handler = (request: Request) => Promise<Response>;

declare const createLimiter: typeof import("firsthop/middleware").createLimiter;
declare const nodeLimiter: typeof import("firsthop/node").nodeLimiter;
declare const limiter: import("firsthop/middleware").Limiter;
declare const request: Request;
declare const user: object | undefined;
declare const findCaller: (request: Request) => Promise<import("firsthop/middleware").Identity | undefined>;

declare const app: import("express").Express & import("hono").Hono & Handler;
declare const createServer: typeof import("node:http").createServer;
declare const test: typeof import("vitest").test;
declare const Bun: {
  serve(options: { fetch: Handler }): { requestIP(request: Request): { address: string } | null };
};

declare const auth: ReturnType<typeof betterAuth>;
declare const betterAuth: typeof import("better-auth").betterAuth;
declare const database: import("pg").Pool;
declare const tanstackStartCookies: typeof import("better-auth/tanstack-start").tanstackStartCookies;
declare const createCsrfMiddleware: typeof import("@tanstack/react-start").createCsrfMiddleware;
declare const createMiddleware: typeof import("@tanstack/react-start").createMiddleware;
declare const createStart: typeof import("@tanstack/react-start").createStart;
declare const data: { email: string; password: string };
declare const signIn: (call: { data: typeof data }) => Promise<void>;
declare const showWait: (seconds: string | null) => void;
