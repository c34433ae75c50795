import type * as schema from "./description/schema.ts";
import type { Written } from "./description/values.ts";

export { Deployment } from "./deployment.ts";
export type { Description } from "./description/schema.ts";
export { type Environments, synthesize } from "./synthesize.ts";

export type AppDescription = Written<schema.AppSettings>;
export type BuildDescription = Written<schema.BuildSettings>;
export type WorkerDescription = Written<schema.WorkerSettings>;
export type FloodDescription = Written<schema.FloodSettings>;
export type MetricsDescription = Written<schema.MetricsSettings>;
export type SwarmDescription = Written<schema.SwarmSettings>;
export type SshDescription = Written<schema.SshSettings>;
export type RegistryDescription = Written<schema.RegistrySettings>;
export type PortsDescription = Written<schema.PortsSettings>;
export type TlsDescription = Written<schema.TlsSettings>;
export type DnsDescription = Written<schema.DnsSettings>;
export type EdgeDescription = Written<schema.EdgeSettings>;
export type ValkeyDescription = Written<schema.ValkeySettings>;
export type PostgresDescription = Written<schema.PostgresSettings>;
export type WaiverDescription = Written<schema.WaiverSettings>;
