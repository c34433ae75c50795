export type { Hold, Slot, Taken } from "./budgets/results.ts";
export { LimiterError } from "./errors.ts";
export type { LimiterEvent } from "./events.ts";
export { createLimiter, type Limiter } from "./limiter.ts";
export type { Identity, LimiterOptions, SignInResult } from "./options.ts";
export type { Duration } from "./settings/duration.ts";
export type { Budget, LimitSettings, RouteRule, Rule } from "./settings/types.ts";
export { connectValkey } from "./store/connection.ts";
export { valkeyOptions } from "./store/valkey-url.ts";
