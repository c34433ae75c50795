/**
 * Reads the write-ahead log from Postgres's own volume. A replication slot makes Postgres keep what has not been read,
 * up to max_slot_wal_keep_size. No commit waits for any of this.
 */
import { open } from "node:fs/promises";
import { posix } from "node:path";
import { dataDirectory, POSTGRES } from "../../postgres/config.ts";
import { BACKUP_LOGIN, sql } from "../backups/postgres.ts";
import { PATHS } from "../config.ts";
import { outputOf } from "../programs.ts";
import { type Piece, SEGMENT_BYTES, segmentStart } from "./pieces.ts";

const SLOT = "firsthop";
const ANSWER_MS = 20_000;

/** How far Postgres has flushed its log. */
export type Position = Pick<Piece, "cluster" | "major" | "to" | "at">;

/** Postgres has removed log that was not read yet. */
export class Gap extends Error {}

const AWAY =
  /No such file or directory\s+Is the server|Connection refused|the database system is|connection unexpectedly|administrator command/;

/** Stopped, starting or frozen. Then nothing is committed either, and the check of its container says so. */
export const isPostgresAway = ({ name, message }: Error) => name === "TimeoutError" || AWAY.test(message);

/** Tells Postgres that the log is stored as far as `stored` says. */
export async function readPosition(stored: Position | undefined, signal: AbortSignal): Promise<Position> {
  const script = `
    SELECT FROM pg_replication_slots, pg_drop_replication_slot(slot_name)
      WHERE slot_name = '${SLOT}' AND wal_status = 'lost' \\g /dev/null
    SELECT pg_create_physical_replication_slot('${SLOT}', true)
      WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '${SLOT}') \\g /dev/null
    SELECT pg_replication_slot_advance(slot_name, greatest(restart_lsn, '0/0'::pg_lsn + ${stored?.to ?? 0}))
      FROM pg_replication_slots, pg_control_system()
      WHERE slot_name = '${SLOT}' AND system_identifier::text = '${stored?.cluster}' \\g /dev/null
    SELECT json_build_object(
      'cluster', system_identifier::text,
      'major', current_setting('server_version_num')::int / 10000,
      'at', floor(1000 * extract(epoch FROM now())),
      'to', pg_current_wal_flush_lsn() - '0/0')
    FROM pg_control_system()`;
  return JSON.parse(await sql(script, AbortSignal.any([signal, AbortSignal.timeout(ANSWER_MS)])));
}

/** Postgres then keeps no log for the agent, until the next `readPosition`. */
export async function releaseSlot(signal: AbortSignal): Promise<void> {
  const script = `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = '${SLOT}'`;
  await sql(script, AbortSignal.any([signal, AbortSignal.timeout(ANSWER_MS)]));
}

/** A restore makes a new cluster, so the timeline is always the first. */
export function segmentName(lsn: number): string {
  const number = Math.floor(lsn / SEGMENT_BYTES);
  const parts = [1, Math.floor(number / 256), number % 256];
  return parts.map((part) => part.toString(16).toUpperCase().padStart(8, "0")).join("");
}

/** `from` and `to` are in one segment. */
export async function readLog({ cluster, major }: Position, from: number, to: number): Promise<Buffer> {
  const data = posix.relative(POSTGRES.volumeDirectory, dataDirectory(major));
  const file = await open(`${PATHS.parts}/postgres/${data}/pg_wal/${segmentName(from)}`).catch((error) =>
    Promise.reject(error.code === "ENOENT" ? new Gap(error.message) : error),
  );
  try {
    const bytes = Buffer.alloc(to - from);
    const { bytesRead } = await file.read(bytes, 0, bytes.length, from % SEGMENT_BYTES);
    // Postgres reuses a segment's file for a later one. Its header, read last, has its position and its cluster.
    const { buffer: header } = await file.read(Buffer.alloc(32), 0, 32, 0);
    const isSame =
      header.readBigUInt64LE(8) === BigInt(segmentStart(from)) &&
      String(header.readBigInt64LE(24)) === cluster;
    if (!isSame || bytesRead < bytes.length)
      throw new Gap(`${segmentName(from)} was replaced as it was read.`);
    return bytes;
  } finally {
    await file.close();
  }
}

/** The whole cluster as a tar, without its log. One that is not urgent spreads the writes of its checkpoint. */
export function baseBackup(isUrgent: boolean, signal: AbortSignal): AsyncIterable<Buffer> {
  const args = ["--pgdata=-", "--format=tar", "--wal-method=none", "--no-manifest"];
  return outputOf("pg_basebackup", [...args, `--checkpoint=${isUrgent ? "fast" : "spread"}`], {
    env: BACKUP_LOGIN,
    signal,
  });
}
