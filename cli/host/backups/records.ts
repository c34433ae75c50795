/** Reads what the scheduled backups have written down on their volume. */
import { STATE, STATE_MOUNT } from "../../../stacks/backups/state.ts";
import { backupKind } from "../../../stacks/components/backup.ts";
import { parseRecords, READ_RECORDS, type Records, readVolume } from "../../schedules/records.ts";
import { Failure } from "../../terminal/failure.ts";
import { masker } from "../../terminal/mask.ts";
import { listContainers, nameOf } from "../engine/containers.ts";
import type { Host } from "../host.ts";
import { secretsOf } from "../secrets.ts";

export interface BackupRecords extends Records {
  /** Times are in seconds. */
  readonly good?: {
    readonly started: number;
    readonly ended: number;
    readonly bytes: number;
    readonly uploaded: number;
  };
  readonly due?: number;
  /** Why the last run that explained itself failed. */
  readonly problem: string;
  readonly notes: readonly string[];
}

const RECORD_LINES = 8;
const READ = `${READ_RECORDS}
for file in ${STATE.good} ${STATE.due} ${STATE.problem}; do line $file 1; done
$b head -n 20 ${STATE.notes} 2>/dev/null || :`;

export function notScheduled({ environment: { id, backups } }: Host): Failure {
  return new Failure(
    backups
      ? `The scheduled backups of ${id} are not on the host. Run "firsthop deploy ${id}" first.`
      : `${id} has no scheduled backups. Add backups to its description, and deploy.`,
  );
}

/** Undefined where none are deployed. */
export async function readBackups(host: Host) {
  const { docker } = host.runtime;
  const [found] = await listContainers(docker, host.owner, (role) => role === backupKind.role);
  if (!found) return undefined;
  const container = docker.getContainer(found.Id);
  const scheduler = {
    name: "the backup",
    unit: nameOf(found),
    container,
    isRunning: found.State === "running",
  };
  const [text, secrets] = await Promise.all([
    readVolume(host, scheduler, STATE_MOUNT, READ, STATE.runs),
    secretsOf(container, host.environment),
  ]);
  return { scheduler, records: parseBackupRecords(text, masker(secrets)) };
}

export function parseBackupRecords(text: string, mask = (words: string) => words): BackupRecords {
  const [good = "", due, problem = "", ...notes] = text.split("\n").slice(RECORD_LINES);
  const [started = 0, ended = 0, bytes = 0, uploaded = 0] = good.split(" ").map(Number);
  return {
    ...parseRecords(text),
    good: ended ? { started, ended, bytes, uploaded } : undefined,
    due: Number(due) || undefined,
    problem: mask(problem),
    notes: notes.filter(Boolean).map(mask),
  };
}
