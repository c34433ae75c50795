/** The host's disk and memory. */
import { statfsSync } from "node:fs";
import { size } from "../text.ts";
import type { Disk, DiskStatus, Facts, Finding, HostMemory } from "./facts.ts";

/** What a deploy leaves for the stores and the logs. */
export const SPARE = { bytes: 500e6, files: 5000 };
/** A disk is nearly full at this many of those margins. */
const WARNING_FACTOR = 4;
/** Postgres writes its log in files of 16 MB. */
const FULL = { bytes: 32e6, files: 10 };
const LEAST_MEMORY_SHARE = 0.05;

export const MAKE_ROOM =
  'On the host, "docker system df" shows what takes the room, and "docker builder prune" and "docker image prune" free some.';

/** In any container, the first is beside the images, and the second beside the volumes and logs, which may be on another disk. */
export const DISK_PLACES = ["/", "/etc/hostname"];

/** Several margins, and room to receive another image like the app's, if its size is known. */
export const lowDiskBytes = (imageBytes = 0) => WARNING_FACTOR * SPARE.bytes + 2 * imageBytes;

type FileSystem = Readonly<Record<"bsize" | "bavail" | "blocks" | "ffree" | "files", number>>;

export function fullestOf(fileSystems: readonly FileSystem[]): Disk {
  const { bsize, bavail, blocks } = fileSystems.reduce((one, other) =>
    other.bsize * other.bavail < one.bsize * one.bavail ? other : one,
  );
  const counted = fileSystems.filter(({ files }) => files > 0).map(({ ffree }) => ffree);
  return {
    freeBytes: bsize * bavail,
    totalBytes: bsize * blocks,
    freeFiles: counted.length > 0 ? Math.min(...counted) : null,
  };
}

/** For the agent. */
export function ownDisk(): DiskStatus {
  return { ...fullestOf(DISK_PLACES.map((path) => statfsSync(path))), lowBytes: lowDiskBytes() };
}

export function describeRoom({ freeBytes, totalBytes }: Disk): string {
  return `${size(freeBytes)} free of ${size(totalBytes)}`;
}

export function* diskProblems(disk: DiskStatus): Generator<Finding> {
  const { node, freeBytes, lowBytes } = disk;
  const freeFiles = disk.freeFiles ?? Infinity;
  const which = node ? `The disk of ${node}` : "The host's disk";
  if (freeBytes < FULL.bytes || freeFiles < FULL.files) {
    const room = freeBytes < FULL.bytes ? describeRoom(disk) : "it has no inodes left";
    yield {
      subject: "full",
      text: `${which} is full: ${room}. Nothing can be written to the stores. ${MAKE_ROOM}`,
      explains: ["disk:low", "down", "site", "errors", "limiter", "valkey", "schedule", "backup", "wal"],
    };
  } else if (freeBytes < lowBytes) {
    const text = `${which} is nearly full: ${describeRoom(disk)}. A deploy needs ${size(SPARE.bytes)} besides its image. ${MAKE_ROOM}`;
    yield { subject: "low", text };
  } else if (freeFiles < WARNING_FACTOR * SPARE.files) {
    const text = `${which} has room for only ${freeFiles} more files (inodes). A deploy needs ${SPARE.files}. ${MAKE_ROOM}`;
    yield { subject: "low", text };
  }
}

/** A container sees the host's own /proc/meminfo. */
export function hostMemoryIn(meminfo: string): HostMemory {
  const bytes = (name: string) => 1024 * Number(new RegExp(`^${name}: +(\\d+)`, "m").exec(meminfo)?.[1]);
  return { availableBytes: bytes("MemAvailable"), totalBytes: bytes("MemTotal") };
}

export function describeMemory({ availableBytes, totalBytes }: HostMemory): string {
  return `${size(availableBytes)} available of ${size(totalBytes)}`;
}

export function* hostMemoryProblems({ memory }: Facts): Generator<Finding> {
  if (!memory || memory.availableBytes >= LEAST_MEMORY_SHARE * memory.totalBytes) return;
  const text = `The host is nearly out of memory: ${describeMemory(memory)}. Lower a container's memoryMb, or give the host more.`;
  yield { subject: "host", text };
}
