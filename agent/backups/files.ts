/** Reads a folder that is being written to. A name need not be UTF-8, so paths are held as Latin-1: one character for each byte. */
import { createHash } from "node:crypto";
import {
  type BigIntStats,
  closeSync,
  constants,
  fdatasyncSync,
  lstatSync,
  openSync,
  readdirSync,
} from "node:fs";
import { copyFile } from "node:fs/promises";
import type { Usage } from "./format.ts";

const BLOCK = 4096;
/** Longer than the kernel leaves a changed page unwritten. */
const DIRTY_MS = 120_000;

export interface Entry {
  /** From the folder: `.`, `./photos`, `./photos/1.jpg`. */
  readonly path: string;
  readonly stats: BigIntStats;
}

export const bytesOf = (root: string, path: string) => Buffer.from(`${root}/${path}`, "latin1");
export const readableName = (path: string) => Buffer.from(path, "latin1").toString();

/** Undefined if the file has gone, or is no longer of the kind that it was. */
export function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "ELOOP", "EINVAL"].includes(String((error as NodeJS.ErrnoException).code)))
      return undefined;
    throw error;
  }
}

export const copyUnlessGone = (from: Buffer, to: Buffer) =>
  copyFile(from, to).catch((error) => (error.code === "ENOENT" ? undefined : Promise.reject(error)));

export const statOf = (root: string, path: string) =>
  unlessGone(() => lstatSync(bytesOf(root, path), { bigint: true }));

/** The file's owner may have put a link or a pipe in its place, which must be neither followed nor waited for. */
export const openFile = (path: Buffer) =>
  unlessGone(() => openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK));

/** Each folder comes before what is in it. */
export function* walk(root: string, path = "."): Generator<Entry> {
  const stats = statOf(root, path);
  if (!stats) return;
  yield { path, stats };
  if (!stats.isDirectory()) return;
  const names = unlessGone(() => readdirSync(bytesOf(root, path), "latin1")) ?? [];
  for (const name of names.sort()) yield* walk(root, `${path}/${name}`);
}

/** Changes whenever the file does. */
export const versionOf = (stats?: BigIntStats) =>
  stats ? `${stats.ino} ${stats.size} ${stats.mtimeNs} ${stats.ctimeNs}` : "";

/** Changes whenever anything in the folders does. */
export function versionOfAll(roots: readonly string[]): string {
  const hash = createHash("sha256");
  for (const root of roots)
    for (const { path, stats } of walk(root)) hash.update(`${path} ${versionOf(stats)}\0`);
  return hash.digest("hex");
}

/** A write to a mapped page changes the file's times only if the page was clean. So the files written lately are flushed. */
export function flushRecent(root: string): void {
  for (const { path, stats } of walk(root)) {
    const file =
      stats.isFile() && Date.now() - Number(stats.ctimeMs) < DIRTY_MS && openFile(bytesOf(root, path));
    if (!file) continue;
    unlessGone(() => fdatasyncSync(file));
    closeSync(file);
  }
}

export const inBlocks = (bytes: number) => Math.ceil(bytes / BLOCK) * BLOCK;

/** Hard links count once. */
export function usageOf(root: string, onEntry?: (entry: Entry) => void): Usage {
  const usage = { bytes: 0, inodes: 0 };
  const linked = new Set<bigint>();
  for (const entry of walk(root)) {
    const { ino, nlink, size } = entry.stats;
    onEntry?.(entry);
    if (linked.has(ino)) continue;
    if (nlink > 1) linked.add(ino);
    usage.bytes += inBlocks(Number(size));
    usage.inodes++;
  }
  return usage;
}
