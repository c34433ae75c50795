/** What the checks judge. The agent gathers it from inside the environment, and `status` through the engine. */
import type { BackupStatus } from "../backups/status.ts";
import type { ScheduleStatus } from "../schedules/status.ts";
import type { CertificateStatus } from "./certificates.ts";
import type { ContainerFacts, Expected } from "./containers.ts";
import type { DiskStatus, HostMemory } from "./host.ts";
import type { PostgresStatus } from "./postgres.ts";
import type { SiteStatus } from "./site.ts";
import type { Traffic } from "./traffic.ts";
import type { ValkeyStatus } from "./valkey.ts";

/** What only the agent can know, since it takes a history or a place on the environment's networks. */
export interface AgentFacts {
  readonly site?: SiteStatus | undefined;
  readonly traffic?: Traffic | undefined;
  /** The groups of containers that keep restarting. */
  readonly restarting?: readonly string[];
  /** Why the webhook or the heartbeat did not take the last request to it. */
  readonly undelivered?: readonly string[];
}

/** A fact that is absent was not gathered, and is not judged. Null stands for a server that did not answer. */
export interface Facts extends AgentFacts {
  readonly environment: string;
  readonly expected: readonly Expected[];
  readonly containers: readonly ContainerFacts[];
  /** The replicas whose limiter cannot use Valkey, each as the start of a sentence. */
  readonly onFallback?: readonly string[];
  readonly valkey?: ValkeyStatus | null | undefined;
  readonly postgres?: PostgresStatus | { readonly reason: string } | undefined;
  readonly isEdgeSilent?: boolean;
  readonly certificates?: readonly CertificateStatus[];
  readonly schedules?: readonly ScheduleStatus[];
  readonly backups?: BackupStatus | undefined;
  readonly disks?: readonly DiskStatus[];
  readonly memory?: HostMemory | undefined;
  /** Sentences on what only the engine shows, such as a node that is down or a restore that was cut short. */
  readonly engineFaults?: readonly string[];
}

/** What one check finds wrong. */
export interface Finding {
  /** Tells apart the problems of one check, as `worker-mail` does. Those with the same subject are one alert. */
  readonly subject?: string;
  readonly text: string;
  /** What to run first, after the environment's name: `["logs", "postgres"]`. Default: `status`. */
  readonly command?: readonly string[];
  /** How the IDs of the problems that this one causes begin. They raise no alert of their own while it lasts. */
  readonly explains?: readonly string[];
}
