/** Backups share the host's disk with the live data, which comes first. */
import { statfsSync } from "node:fs";
import { PATHS } from "../config.ts";

/** What a backup or a restore leaves free, whatever it needs. */
export const SPARE_BYTES = 256e6;

export class NoRoom extends Error {}

export function freeBytes(): number {
  const { bavail, bsize } = statfsSync(PATHS.state);
  return bavail * bsize;
}

/** Under this much free, the host gives up its old backups: 15% of the disk, but from 600 MB to 3 GB. */
export function lowBytes(): number {
  const { blocks, bsize } = statfsSync(PATHS.state);
  return Math.min(3e9, Math.max(600e6, 0.15 * blocks * bsize));
}

export const isDiskLow = () => freeBytes() < lowBytes();

export function needRoom(bytes: number, purpose: string): void {
  const megabytes = (count: number) => `${Math.round(count / 1e6)} MB`;
  if (freeBytes() < bytes + SPARE_BYTES)
    throw new NoRoom(
      `The host's disk has ${megabytes(freeBytes())} free, and ${purpose} needs ${bytes > 0 ? megabytes(bytes + SPARE_BYTES) : "more"}. Free some space.`,
    );
}
