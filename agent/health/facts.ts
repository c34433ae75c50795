/** What the checks judge. The agent gathers it from inside the environment, and `status` through the engine. */
import type { BackupStatus } from "../backups/status.ts";
import type { ScheduleStatus } from "../schedules/status.ts";

/** The replicas of one component. */
export interface Expected {
  /** What the commands call them: `app`, `worker-mail`, `accessory-search`. */
  readonly group: string;
  readonly replicas: number;
}

export interface ContainerFacts {
  readonly name: string;
  readonly group: string;
  /** Docker's: running, exited, paused, restarting… */
  readonly state: string;
  readonly health: string;
  readonly restarts: number;
  /** Without the file cache, which the kernel gives up before it kills anything. */
  readonly memoryBytes?: number | undefined;
  readonly memoryLimitBytes?: number | undefined;
}

export interface SiteStatus {
  readonly healthPath: string;
  /** For the health path. Null if there was no answer in time. */
  readonly status: number | null;
  /** For `/`, if that has worked before. Some apps have no such page, and answer it with an error all the time. */
  readonly homeStatus?: number | undefined;
  readonly isInMaintenance: boolean;
}

export interface Counts {
  /** To the site, apart from those that a limit refused. */
  readonly requests: number;
  readonly errors: number;
  /** With 429, by the whole edge or by a limiter behind it. */
  readonly refusals: number;
  readonly signInRefusals: number;
}

export interface Interval extends Counts {
  readonly seconds: number;
}

export interface Traffic extends Interval {
  readonly latest: Interval;
}

export interface ValkeyStatus {
  /** New at each start. */
  readonly runId: string;
  readonly usedBytes: number;
  readonly maxBytes: number;
  readonly loading: boolean;
  readonly aof: {
    readonly enabled: boolean;
    readonly lastWriteOk: boolean;
    readonly lastRewriteOk: boolean;
    readonly rewriting: boolean;
    readonly bytes: number;
  };
}

export interface PostgresStatus {
  readonly startedAt: string;
  readonly connections: number;
  readonly maxConnections: number;
  readonly active: number;
  readonly idleInTransaction: number;
  /** The sessions that wait for a lock. */
  readonly lockWaits: number;
  readonly longestLockWaitSeconds: number;
  /** The sessions at the head of those queues. */
  readonly blockers: readonly { pid: number; role: string | null; state: string | null; seconds: number }[];
}

export interface CertificateStatus {
  readonly domain: string;
  /** Null where Traefik serves no certificate for the domain; `reason` then says why. */
  readonly expires: string | null;
  readonly daysLeft: number | null;
  readonly reason?: string;
}

export interface Disk {
  readonly freeBytes: number;
  readonly totalBytes: number;
  /** Inodes. Null where the file system has no fixed number of them. */
  readonly freeFiles: number | null;
}

export interface DiskStatus extends Disk {
  /** On a swarm. */
  readonly node?: string;
  /** Under this it is nearly full. */
  readonly lowBytes: number;
}

export interface HostMemory {
  readonly availableBytes: number;
  readonly totalBytes: number;
}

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
