export { type Caller, createCallers } from "./callers.ts";
export { checkEndpoints } from "./check-endpoints.ts";
export { firsthop, type PluginOptions } from "./plugin.ts";
