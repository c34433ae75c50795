/** Volumes as plain tar archives. The library reads them, and encodes the headers. */
import { closeSync, createReadStream, readlinkSync } from "node:fs";
import { entries, Header, type HeaderData, type ReadEntry } from "tar/core";
import { bytesOf, type Entry, openFile, unlessGone } from "./files.ts";

const BLOCK = 512;
const ZEROS = Buffer.alloc(2 ** 16);

/** Two empty blocks. */
export const END_OF_TAR = ZEROS.subarray(0, 2 * BLOCK);

export const paddingFor = (bytes: number) => ZEROS.subarray(0, -bytes & (BLOCK - 1));

export function tarHeader(data: HeaderData): Uint8Array {
  const block = new Uint8Array(BLOCK);
  new Header({ type: "File", mode: 0o600, uid: 0, gid: 0, size: 0, mtime: new Date(0), ...data }).encode(
    block,
  );
  return block;
}

/** A whole member whose content is at hand. */
export function tarMember(data: HeaderData, content: Uint8Array): Buffer {
  return Buffer.concat([tarHeader({ ...data, size: content.length }), content, paddingFor(content.length)]);
}

/** A member of a volume's tar. */
export interface Member extends Entry {
  /** Where its bytes are read from. */
  readonly content: Buffer;
  /** A symbolic link's, if it was read earlier. */
  readonly target?: string | undefined;
}

export const linkTarget = (path: Buffer) => unlessGone(() => readlinkSync(path, "latin1"));

export const membersIn = (root: string, entries: Iterable<Entry>): Iterable<Member> => ({
  *[Symbol.iterator]() {
    for (const entry of entries) yield { ...entry, content: bytesOf(root, entry.path) };
  },
});

/** A file that has gone is left out, and one that has shrunk is filled up with zeros. Sockets and devices are left out. */
export async function* packTar(members: Iterable<Member>): AsyncGenerator<Uint8Array> {
  const linked = new Map<bigint, string>();
  for (const member of members) {
    const { path, stats, content } = member;
    const first = stats.nlink > 1 && linked.get(stats.ino);
    if (stats.isDirectory()) yield* headers({ ...member, path: `${path}/` }, "Directory");
    else if (stats.isFIFO()) yield* headers(member, "FIFO");
    else if (stats.isSymbolicLink()) {
      const target = member.target ?? linkTarget(content);
      if (target) yield* headers(member, "SymbolicLink", target);
    } else if (first) yield* headers(member, "Link", first);
    else if (stats.isFile()) {
      const file = openFile(content);
      if (file === undefined) continue;
      if (stats.nlink > 1) linked.set(stats.ino, path);
      yield* headers(member, "File");
      yield* exactly(file, Number(stats.size));
    }
  }
  yield END_OF_TAR;
}

/** The library takes names as text. One that is long or not ASCII goes ahead as bytes, in GNU's way. */
function* headers({ path, stats }: Entry, type: HeaderData["type"], target = ""): Generator<Uint8Array> {
  const fits = (name: string) => /^[ -~]{0,99}$/.test(name);
  const long = (kind: HeaderData["type"], name: string) =>
    tarMember({ type: kind, path: "././@LongLink" }, Buffer.from(`${name}\0`, "latin1"));
  if (!fits(target)) yield long("NextFileHasLongLinkpath", target);
  if (!fits(path)) yield long("NextFileHasLongPath", path);
  yield tarHeader({
    type,
    path: fits(path) ? path : "long-name",
    linkpath: fits(target) ? target : "long-name",
    mode: Number(stats.mode) & 0o7777,
    uid: Number(stats.uid),
    gid: Number(stats.gid),
    size: type === "File" ? Number(stats.size) : 0,
    mtime: stats.mtime,
  });
}

async function* exactly(file: number, bytes: number): AsyncGenerator<Uint8Array> {
  let left = bytes;
  if (bytes === 0) closeSync(file);
  else
    for await (const chunk of createReadStream("", { fd: file, end: bytes - 1, highWaterMark: 2 ** 20 })) {
      left -= chunk.length;
      yield chunk;
    }
  for (; left > 0; left -= ZEROS.length) yield ZEROS.subarray(0, left);
  yield paddingFor(bytes);
}

const leadsOutside = (name: string) => name.startsWith("/") || name.split("/").includes("..");

/**
 * Throws at a member that would not stay inside the folder that it is unpacked in. This gives a bad archive a clear
 * refusal. What keeps it inside its volume is the container that unpacks it.
 */
export async function* membersOf(archive: AsyncIterable<Uint8Array>): AsyncGenerator<ReadEntry> {
  for await (const entry of entries(archive, { strict: true })) {
    const outside = [entry.path, ...(entry.type === "Link" ? [entry.linkpath ?? ""] : [])].find(leadsOutside);
    if (outside) throw new Error(`It names ${JSON.stringify(outside)}, which is outside the volume.`);
    yield entry;
  }
}
