/** The room on an engine's disk, as seen from a container that runs already. */
import type Docker from "dockerode";
import { size } from "../../terminal/text.ts";
import { execOrFail } from "./exec.ts";

export interface Disk {
  readonly freeBytes: number;
  readonly totalBytes: number;
  /** Inodes. Null where the file system has no fixed number of them. */
  readonly freeFiles: number | null;
}

/** What a deploy leaves for the stores and the logs. */
export const SPARE = { bytes: 500e6, files: 5000 };

export const MAKE_ROOM =
  'On the host, "docker system df" shows what takes the room, and "docker builder prune" and "docker image prune" free some.';

/** The first is beside the images. The second is beside the volumes and logs, which may be on another disk. */
const PLACES = ["/", "/etc/hostname"];

/** The container needs `stat`, as all of firsthop's own have. */
export async function diskUnder(container: Docker.Container, timeoutMs?: number): Promise<Disk> {
  const command = ["stat", "-f", "-c", "%S %a %b %d %c", ...PLACES];
  const lines = (await execOrFail(container, command, { timeoutMs })).trim().split("\n");
  const disks = lines.map((line) => {
    const [block = 0, free = 0, total = 0, freeFiles = 0, files = 0] = line.split(" ").map(Number);
    return { freeBytes: block * free, totalBytes: block * total, freeFiles: files ? freeFiles : Infinity };
  });
  const fullest = disks.reduce((one, other) => (other.freeBytes < one.freeBytes ? other : one));
  const freeFiles = Math.min(...disks.map((disk) => disk.freeFiles));
  return { ...fullest, freeFiles: Number.isFinite(freeFiles) ? freeFiles : null };
}

export function describeRoom({ freeBytes, totalBytes }: Disk): string {
  return `${size(freeBytes)} free of ${size(totalBytes)}`;
}
