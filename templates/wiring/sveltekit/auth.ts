// src/lib/server/auth.ts
import { betterAuth } from "better-auth";
import { createCallers, firsthop } from "firsthop/better-auth";
import { createLimiter, type Limiter } from "firsthop/middleware";
import { building } from "$app/env"; // In SvelteKit 2: "$app/environment"

export const limiter: Limiter = createLimiter({
  env: building ? {} : process.env,
  identify: (request) => callers.identify(request),
  credentialOf: (request) => callers.credentialOf(request),
});

export const auth = betterAuth({
  // Your options stay as they are. Your plugins come after this one.
  plugins: [firsthop(limiter)],
});

export const callers = createCallers(auth);
