// src/lib/server/limiter.ts
import { createLimiter } from "firsthop/middleware";
import { building } from "$app/env"; // In SvelteKit 2: "$app/environment"

export const limiter = createLimiter({ env: building ? {} : process.env });
