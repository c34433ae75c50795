export { Deployment } from "./deployment.ts";
export type { Description } from "./description/schema.ts";
export { type Environments, synthesize } from "./synthesize.ts";
