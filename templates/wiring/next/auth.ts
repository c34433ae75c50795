// src/lib/auth.ts
import { betterAuth } from "better-auth";
import { createCallers, firsthop } from "firsthop/better-auth";
import type { Limiter } from "firsthop/middleware";
import { nextLimiter } from "firsthop/next";

export const limiter: Limiter = nextLimiter({
  identify: (request) => callers.identify(request),
  credentialOf: (request) => callers.credentialOf(request),
});

export const auth = betterAuth({
  // Your options stay as they are. Your plugins come after this one.
  plugins: [firsthop(limiter)],
});

export const callers = createCallers(auth);
