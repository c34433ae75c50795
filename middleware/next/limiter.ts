import { createLimiter, type Limiter } from "../limiter.ts";
import type { LimiterOptions } from "../options.ts";
import { processWide } from "../process-wide.ts";

/**
 * `createLimiter` for Next.js, which loads a module once for each bundle: every call in a process gives the limiter
 * of the first. During `next build` it needs no environment, and connects to nothing.
 *
 * @example
 * export const limiter = nextLimiter();
 */
export function nextLimiter(options: LimiterOptions = {}): Limiter {
  const isBuilding = process.env.NEXT_PHASE === "phase-production-build";
  return processWide("next-limiter.1", () => createLimiter(isBuilding ? { ...options, env: {} } : options));
}
