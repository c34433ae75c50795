/** What the agent keeps on its own volume. The commands read some of it, and write some. */
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { PATHS } from "../config.ts";

const file = (name: string) => `${PATHS.state}/${name}`;

export const STATE = {
  report: file("report.json"),
  /** Where firsthop 0.2.0 recorded its last good backup. The first report takes it over. */
  goodIn020: file("good"),
  /** Random, and so new on a new host. */
  id: file("id"),
  /** The line of backups that this host adds to and prunes: its own ID, or that of the backup that it was restored from. */
  series: file("series"),
  /** The identifier of the Postgres cluster that was last backed up, or `AWAITING_RESTORE`. A restore removes it. */
  cluster: file("cluster"),
  /** The address of the repository that the last backup was copied to. */
  copiedTo: file("copied-to"),
  /** Named pipes. A migration or a restore keeps the first open, and a run the second while it reads the data. */
  hold: file("hold"),
  reading: file("reading"),
  /** There while a restore swaps, and so after one that was killed. */
  restoring: file("restoring"),
  /** Written by a run that refuses until there has been a restore. A restore removes it. */
  refused: file("refused"),
  /** The host's own restic repository. */
  repository: file("repository"),
  /** Their times say when each repository was last pruned, and when the remote one last refused to delete. */
  prunedLocal: file("pruned-local"),
  prunedRemote: file("pruned"),
  appendOnly: file("append-only"),
  /** Postgres's write-ahead log and base backups, and a marker while their repository is being pruned. */
  wal: file("wal"),
  pruningWal: file("pruning-wal"),
  cache: file("cache"),
  scratch: file("scratch"),
} as const;

export const AWAITING_RESTORE = "awaiting-restore";

/** Empty if the file is not there. */
export function readState(path: string): string {
  return existsSync(path) ? readFileSync(path, "utf8").trim() : "";
}

export function writeState(path: string, text: string): void {
  writeFileSync(`${path}.draft`, `${text}\n`, { flush: true });
  renameSync(`${path}.draft`, path);
}

/** The folder itself stays, because it is restic's TMPDIR. */
export function emptyScratch(): void {
  mkdirSync(STATE.scratch, { recursive: true });
  for (const name of readdirSync(STATE.scratch))
    rmSync(`${STATE.scratch}/${name}`, { recursive: true, force: true });
}

export function prepareState(): void {
  process.umask(0o077);
  emptyScratch();
  for (const pipe of [STATE.hold, STATE.reading]) if (!existsSync(pipe)) execFileSync("mkfifo", [pipe]);
  if (!readState(STATE.id)) writeState(STATE.id, randomBytes(6).toString("hex"));
  if (!readState(STATE.series)) writeState(STATE.series, readState(STATE.id));
}

/** Whether a process has a named pipe open for writing. A read from one with no writer ends, and with one it would wait. */
export function isHeld(path: string): boolean {
  const pipe = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    return readSync(pipe, Buffer.alloc(1)) > 0;
  } catch {
    return true;
  } finally {
    closeSync(pipe);
  }
}
