/** The contract between the agent and whoever starts it: the stack, or a command. */
import type { Timetable } from "./schedules/ticks.ts";

/** Holds the backups' `Config`. An agent without it takes none. */
export const CONFIG_VARIABLE = "FIRSTHOP_AGENT";
/** Only in the container that adds a key to the repository. RESTIC_PASSWORD is then the new one. */
export const OLD_PASSWORD_VARIABLE = "FIRSTHOP_OLD_PASSWORD";
export const METRICS_PORT = 9464;

/** Where its container has each volume. */
export const PATHS = {
  /** The agent's own bundle, and a folder for each program that it runs, copied from that program's image. */
  programs: "/programs",
  state: "/state",
  /** Read-only: `valkey`, `postgres` and `certificates`. */
  parts: "/parts",
  /** Read-only: each volume of files, under its place in the description. */
  volumes: "/volumes",
  /** For each owner of volumes, the named pipes that pause it. */
  pipes: "/pipes",
  /** Read-only: busybox, and the pipe that health checks write to. Every container with a user's image has it here too. */
  tools: "/.firsthop",
  /** Read-only: the schedulers' records. */
  schedules: "/schedules",
  /** The problems that are open, and the messages that have yet to be delivered. */
  alerts: "/alerts",
} as const;

export const BUNDLE = `${PATHS.programs}/agent.mjs`;

/** Node would announce its SQLite as experimental at each run. */
export const AGENT_COMMAND = ["node", "--no-warnings", BUNDLE];

/** The app or an accessory, with the volumes of it that are backed up. */
export interface VolumeOwner {
  /** As the commands call it: `app`, `accessory-search`. */
  readonly name: string;
  /** Where the description has it: `accessories.search`. */
  readonly setting: string;
  /** Whether its volumes are copied as they are at one moment. */
  readonly isAtOneMoment: boolean;
  readonly volumes: readonly string[];
}

/** What a backup holds. */
export interface Contents {
  readonly environment: string;
  readonly parts: readonly string[];
  readonly owners: readonly VolumeOwner[];
}

export type Keep = Readonly<Record<"last" | "hourly" | "daily" | "weekly" | "monthly", number>>;

export interface WalConfig {
  /** How far back a moment can be restored. */
  readonly keepMs: number;
  /** Postgres's. After an upgrade, only that image can replay the older log. */
  readonly image: string;
}

export interface Config extends Contents {
  /** Tells this environment's backups from others' in a repository. */
  readonly name: string;
  /** From backups.cron. */
  readonly timetable: Timetable;
  readonly keep: Keep;
  readonly timeoutMs: number;
  /** How long after a good backup the next one is overdue, besides the time that one takes. */
  readonly overdueAfterSeconds: number;
  /** Absent where the write-ahead log is not kept. */
  readonly wal?: WalConfig | undefined;
}

export function readConfig<T extends Contents = Config>(): T {
  return JSON.parse(process.env[CONFIG_VARIABLE] ?? "{}");
}
