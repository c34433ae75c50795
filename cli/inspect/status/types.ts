import type { ContainerFacts, Counts, Facts } from "../../../agent/health/facts.ts";
import type { StoreState } from "../../../middleware/monitor/protocol.ts";
import type { Ban } from "../../../middleware/store/bans.ts";
import type { RestoreStatus } from "../../backups/restore/status.ts";
import type { Exit } from "../../host/engine/last-exit.ts";
import type { ReleaseRecord } from "../../host/history/read.ts";
import type { MaintenanceStatus } from "../../maintenance/state.ts";
import type { Sharing } from "./edge.ts";

export interface ContainerStatus extends ContainerFacts {
  readonly role: string;
  /** How its previous run ended, if Docker has restarted it. */
  readonly lastExit?: Exit;
  readonly startedAt: string;
  readonly image: string;
  readonly release?: string | undefined;
  /** Of one core. */
  readonly cpuPercent?: number;
  /** Paths with a volume that its image asked for, and the description does not know. */
  readonly anonymousVolumes?: readonly string[];
  readonly limiter?: StoreState["store"] | "no answer";
  readonly limiterReason?: string | undefined;
}

export interface Observed
  extends Sharing,
    Omit<Facts, "environment" | "expected" | "onFallback" | "engineFaults"> {
  /** The serving release, if a rollback put it there and the code still describes another image. */
  readonly rollback?: ReleaseRecord | undefined;
  readonly containers: readonly ContainerStatus[];
  readonly requestsSinceStart?: Counts | undefined;
  readonly restores?: RestoreStatus | undefined;
  /** Null while it is off, and absent if an edge could not be asked. */
  readonly maintenance?: MaintenanceStatus | null | undefined;
  /** On a swarm: nodes that are down, or do not answer. */
  readonly nodeFaults?: readonly string[];
  readonly bans?: readonly Ban[];
  /** A sentence for each part that could not be read. */
  readonly unread?: readonly string[];
}

export interface Status extends Observed {
  readonly environment: string;
  readonly url: string;
  readonly releases: readonly string[];
  readonly problems: readonly string[];
}
