import type * as app from "./description/app-settings.ts";
import type { PostgresSettings } from "./description/postgres-settings.ts";
import type { ScheduleSettings } from "./description/schedule-settings.ts";
import type * as schema from "./description/schema.ts";
import type { Written } from "./description/values.ts";

export { Deployment } from "./deployment.ts";
export type { Description } from "./description/schema.ts";
export { type Environments, synthesize } from "./synthesize.ts";

export type AppDescription = Written<app.AppSettings>;
export type BuildDescription = Written<app.BuildSettings>;
export type WorkerDescription = Written<app.WorkerSettings>;
export type AccessoryDescription = Written<app.AccessorySettings>;
export type ScheduleDescription = Written<ScheduleSettings>;
export type ReferenceDescription = Written<app.ReferenceSettings>;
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
export type PostgresDescription = Written<PostgresSettings>;
export type WaiverDescription = Written<schema.WaiverSettings>;
