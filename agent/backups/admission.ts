/** A backup of the wrong data would become the newest, which a restore picks, and in time push out the right ones. */
import { existsSync } from "node:fs";
import type { Config } from "../config.ts";
import { type Piece, replaysOf } from "../wal/pieces.ts";
import { backupsIn, type Snapshot } from "./catalog.ts";
import { readCluster } from "./postgres.ts";
import { AWAITING_RESTORE, readState, STATE } from "./state.ts";

/** No backup at all may be made, not even on the host. */
export class Refusal extends Error {}

const startOver = (id: string) => `"firsthop backup ${id} --to-repository --start-over"`;
const restoreOrStartOver = (id: string) =>
  `Run "firsthop restore ${id} --from-repository", or ${startOver(id)} if this host's data is what you want.`;

/** Returns the identifier of the Postgres cluster, for the state. */
export async function admitData(
  { environment: id, parts }: Config,
  startsOver: boolean,
  signal: AbortSignal,
): Promise<string> {
  if (existsSync(STATE.restoring))
    throw new Refusal(
      `A restore was cut short, so the data may be half replaced, and no backup was made. Run that restore again, or "firsthop restore ${id} --undo".`,
    );
  const cluster = parts.includes("postgres") ? (await readCluster(signal)).id : "";
  const known = readState(STATE.cluster);
  if (!startsOver && (known === AWAITING_RESTORE || (known && cluster && known !== cluster)))
    throw new Refusal(
      `The data of ${id} is new and was not restored, so no backup was made. ${restoreOrStartOver(id)}`,
    );
  return cluster;
}

/** `own` are the environment's snapshots in the repository at `address`. */
export function admitToRepository(
  { environment: id, name }: Config,
  address: string,
  own: readonly Snapshot[],
): void {
  const backups = backupsIn(own);
  if (backups.length === 0 && readState(STATE.copiedTo) === address)
    throw new Error(
      `The backups that this host copied to ${address} are gone from it. Find out who emptied the bucket, and bring its objects back if you can. Or begin anew with ${startOver(id)}.`,
    );
  if (backups.length > 0 && !backups.some(({ series }) => series === readState(STATE.series)))
    throw new Refusal(
      `The repository has backups of ${name} from another host, and this one was not restored from them, so no backup was made. ${restoreOrStartOver(id)}`,
    );
}

/** For a repository with no backup of the environment, whose write-ahead log may be all that a lost host has left. */
export function admitToLog({ environment: id, name }: Config, pieces: readonly Piece[]): void {
  const logged = replaysOf(pieces).map(({ base }) => base.series);
  if (logged.length > 0 && !logged.includes(readState(STATE.series)))
    throw new Refusal(
      `The repository has the log of ${name} from another host, and this one was not restored from it. ${restoreOrStartOver(id)}`,
    );
}
