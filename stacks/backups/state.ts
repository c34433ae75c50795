/** What the backup's container keeps on its own volume. The commands read some of it, and write some. */
import type { Mount } from "../names.ts";

const DIRECTORY = "/state";

export const STATE_MOUNT = { volume: "backup", target: DIRECTORY } as const satisfies Mount;

export const STATE = {
  /** The scheduler's records. */
  runs: `${DIRECTORY}/runs`,
  /** Random, and so new on a new host. */
  id: `${DIRECTORY}/id`,
  /** The line of backups that this host adds to and prunes: its own ID, or that of the backup that it was restored from. */
  series: `${DIRECTORY}/series`,
  /** The last good backup's start and end in seconds, its bytes, and the bytes that were uploaded. */
  good: `${DIRECTORY}/good`,
  /** When the next good one is overdue, in seconds. */
  due: `${DIRECTORY}/due`,
  /** Why the last run failed, and what the last good one had to say. */
  problem: `${DIRECTORY}/problem`,
  notes: `${DIRECTORY}/notes`,
  /** Named pipes. A migration or a restore keeps the first open, and a run the second while it reads. */
  hold: `${DIRECTORY}/hold`,
  reading: `${DIRECTORY}/reading`,
  /** There while a restore swaps, and so after one that was killed. */
  restoring: `${DIRECTORY}/restoring`,
  /** The operator's word that this host's data is to be backed up as it is. */
  accepted: `${DIRECTORY}/accepted`,
  /** The host names of this host's containers so far, by which a lock in the repository is known as its own. */
  hostnames: `${DIRECTORY}/hostnames`,
  pruned: `${DIRECTORY}/pruned`,
  cache: `${DIRECTORY}/cache`,
  scratch: `${DIRECTORY}/scratch`,
} as const;

/** The exit code of a run that has written `STATE.problem`. */
export const EXPLAINED = 3;
