export { nextLimiter } from "./limiter.ts";
export { limitServer } from "./server.ts";
