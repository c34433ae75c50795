/** What the agent knows of its backups. `status` and the metrics both read this. Times are in seconds since 1970. */
import { now } from "../clock.ts";
import type { WalReport } from "../wal/status.ts";
import { readState, STATE, writeState } from "./state.ts";

export interface GoodBackup {
  readonly started: number;
  readonly ended: number;
  readonly bytes: number;
  readonly uploaded: number;
}

export interface Report {
  /** When this host began to take backups. */
  readonly since: number;
  /** With a repository, the last one that arrived there. */
  readonly lastGood?: GoodBackup | undefined;
  /** When the next good one is overdue. */
  readonly due?: number;
  readonly runningSince?: number | undefined;
  readonly next?: number | undefined;
  /** The schedule's ticks up to here are dealt with. */
  readonly through?: number;
  /** Why the last run failed. */
  readonly failure?: string | undefined;
  /** The failure asks for a restore, so it stands only while `STATE.refused` is there. */
  readonly isRefusal?: boolean | undefined;
  readonly warnings: readonly string[];
  /** Only from an agent that is running. */
  readonly wal?: WalReport | undefined;
}

export const CUT_SHORT = "Its container was stopped, or died.";

export function loadReport(): Report {
  const saved = readState(STATE.report);
  if (saved) return JSON.parse(saved);
  const [started = 0, ended = 0, bytes = 0, uploaded = 0] = readState(STATE.goodIn020).split(" ").map(Number);
  return { since: now(), lastGood: ended ? { started, ended, bytes, uploaded } : undefined, warnings: [] };
}

/** On a full disk the report lives on in memory, where `status` reads it. */
export function saveReport(report: Report): void {
  try {
    writeState(STATE.report, JSON.stringify(report));
  } catch (error) {
    console.error(`Warning: the report could not be saved (${(error as Error).message}).`);
  }
}

export function backupMetrics({ due, lastGood }: Report): string {
  const gauges = [
    ["due_timestamp_seconds", due, "When the next good backup is overdue."],
    ["last_success_timestamp_seconds", lastGood?.started, "When the last good backup began."],
    ["duration_seconds", lastGood && lastGood.ended - lastGood.started, "How long it took."],
    ["size_bytes", lastGood?.bytes, "How much it holds."],
    ["uploaded_bytes", lastGood?.uploaded, "How much was sent to the repository for it."],
  ] as const;
  return gauges
    .filter(([, value]) => value !== undefined)
    .map(([key, value, help]) => {
      const name = `firsthop_backup_${key}`;
      return `# HELP ${name} ${help}\n# TYPE ${name} gauge\n${name} ${value}\n`;
    })
    .join("");
}
