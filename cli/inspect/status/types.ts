import type { StoreState } from "../../../middleware/monitor/protocol.ts";
import type { Ban } from "../../../middleware/store/bans.ts";
import type { Outcome } from "../../../stacks/schedules/scheduler.ts";
import type { RestoreStatus } from "../../backups/restore/status.ts";
import type { BackupStatus } from "../../backups/status.ts";
import type { Exit } from "../../host/engine/last-exit.ts";
import type { ReleaseRecord } from "../../host/history/read.ts";
import type { MaintenanceStatus } from "../../maintenance/state.ts";
import type { DiskStatus } from "./disks.ts";
import type { Sharing } from "./edge.ts";

export interface ContainerStatus {
  readonly name: string;
  readonly role: string;
  /** The role, with the name that the description gives, if any: `worker-mail`, `accessory-search`. */
  readonly group: string;
  /** Docker's: running, exited, paused, restarting… */
  readonly state: string;
  readonly health: string;
  readonly restarts: number;
  /** How its previous run ended, if Docker has restarted it. */
  readonly lastExit?: Exit;
  readonly startedAt: string;
  readonly image: string;
  readonly release?: string | undefined;
  /** Paths with a volume that its image asked for, and the description does not know. */
  readonly anonymousVolumes?: readonly string[];
  readonly limiter?: StoreState["store"] | "no answer";
  readonly limiterReason?: string | undefined;
}

export interface ValkeyStatus {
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

export interface CertificateStatus {
  readonly domain: string;
  /** Null where Traefik serves no certificate for the domain; `reason` then says why. */
  readonly expires: string | null;
  readonly daysLeft: number | null;
  readonly reason?: string;
}

export interface RunStatus {
  readonly outcome: Outcome;
  readonly startedAt: string;
  /** Both are null if its container died under it. */
  readonly seconds: number | null;
  readonly exitCode: number | null;
  /** The ticks that came and went while it ran. */
  readonly skipped: number;
  /** False if it ran in a container that has gone, and its output with it. */
  readonly isInLog: boolean;
}

export interface ScheduleStatus {
  readonly name: string;
  /** As deployed. */
  readonly cron: string;
  readonly timeZone: string;
  /** Whether a deploy has switched to a container of it that is still there. */
  readonly isServing: boolean;
  readonly runningSince: string | null;
  readonly last: RunStatus | null;
  /** The ticks that no scheduler was there for. */
  readonly missed: number;
  readonly lastMissed: string | null;
  readonly next: string | null;
}

export interface Observed extends Sharing {
  /** The serving release, if a rollback put it there and the code still describes another image. */
  readonly rollback?: ReleaseRecord;
  readonly containers: readonly ContainerStatus[];
  /** Null if it does not answer. */
  readonly valkey: ValkeyStatus | null;
  readonly certificates: readonly CertificateStatus[];
  readonly schedules?: readonly ScheduleStatus[];
  /** Absent where no scheduled backups are deployed. */
  readonly backups?: BackupStatus | undefined;
  readonly restores?: RestoreStatus;
  /** Null while it is off, and absent if an edge could not be asked. */
  readonly maintenance?: MaintenanceStatus | null | undefined;
  /** On a swarm: nodes that are down, or do not answer. */
  readonly nodeFaults?: readonly string[];
  readonly bans?: readonly Ban[];
  readonly disks?: readonly DiskStatus[];
}

export interface Status extends Observed {
  readonly environment: string;
  readonly url: string;
  readonly releases: readonly string[];
  readonly problems: readonly string[];
}
