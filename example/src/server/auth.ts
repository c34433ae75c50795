import { apiKey } from "@better-auth/api-key";
import { betterAuth } from "better-auth";
import { tanstackStartCookies } from "better-auth/tanstack-start";
import { createCallers, firsthop } from "firsthop/better-auth";
import { createLimiter, type Limiter } from "firsthop/middleware";
import { database } from "./database.ts";
import { requiredEnv } from "./env.ts";

const baseURL = requiredEnv("BETTER_AUTH_URL");

export const limiter: Limiter = createLimiter({
  identify: (request) => callers.identify(request),
  credentialOf: (request) => callers.credentialOf(request),
  limits: {
    maxBody: "1mb",
    plans: { free: { limit: 60, window: "60s" }, pro: { limit: 1200, window: "60s" } },
    budgets: {
      words: { limit: 100, window: "1h", plans: { pro: { limit: 5000, window: "1h" } } },
      readings: { concurrent: 1 },
    },
  },
});

export const auth = betterAuth({
  baseURL,
  secret: requiredEnv("BETTER_AUTH_SECRET"),
  database,
  emailAndPassword: { enabled: true },
  // `input: false` keeps people from choosing their own plan.
  user: { additionalFields: { plan: { type: "string", defaultValue: "free", input: false } } },
  // In development the app answers to any name. Behind TLS it trusts only its declared domains.
  trustedOrigins: (request) => (request && baseURL.startsWith("http:") ? [new URL(request.url).origin] : []),
  telemetry: { enabled: false },
  plugins: [apiKey({ rateLimit: { enabled: false } }), firsthop(limiter), tanstackStartCookies()],
});

export const callers = createCallers(auth, { plan: ({ user }) => user?.plan });
