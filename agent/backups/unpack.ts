/** A restore's work on one volume, in a container that can write nowhere else. */
import { once } from "node:events";
import { lchownSync, lutimesSync } from "node:fs";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { start } from "../programs.ts";
import { readableName, unlessGone, walk } from "./files.ts";
import { isSqlite, sqliteFault } from "./sqlite.ts";
import { membersOf } from "./tar.ts";

/** busybox's tar keeps names that are not UTF-8. It leaves links to root, and folders with the time of their last member. */
export async function unpack(archive: AsyncIterable<Buffer>, folder: string, busybox: string): Promise<void> {
  const { child, exited } = start(busybox, ["tar", "-x", "--numeric-owner", "-C", folder]);
  const complaint = text(child.stderr);
  async function* teed() {
    for await (const chunk of archive) {
      if (child.stdin.writable && !child.stdin.write(chunk)) await once(child.stdin, "drain").catch(() => {});
      yield chunk;
    }
  }
  const copied = Readable.from(teed());
  const members = membersOf(copied.iterator({ destroyOnReturn: false }));
  const toMend = [];
  for await (const { type, path, uid = 0, gid = 0, mtime = 0 } of members)
    if (type === "Directory" || type === "SymbolicLink")
      toMend.push({ path: `${folder}/${path}`, uid, gid, mtime });
  // The library stops at the first of the two empty blocks that end a tar, and busybox fails on a part of the second.
  for await (const _ of copied);
  child.stdin.end();
  if ((await exited) !== 0) throw new Error((await complaint).trim());
  for (const { path, uid, gid, mtime } of toMend) {
    unlessGone(() => {
      lchownSync(path, uid, gid);
      lutimesSync(path, mtime, mtime);
    });
  }
}

export interface Inspection {
  readonly files: number;
  readonly databases: number;
  /** What is wrong with any of its SQLite databases. */
  readonly faults: string[];
}

export function inspectVolume(folder: string): Inspection {
  let files = 0;
  const databases = [];
  for (const entry of walk(folder)) {
    if (entry.stats.isFile()) files++;
    if (isSqlite(folder, entry)) databases.push(readableName(entry.path).slice(2));
  }
  const faults = databases.flatMap((name) => {
    const fault = sqliteFault(`${folder}/${name}`);
    return fault ? `the SQLite database ${name} is damaged (${fault})` : [];
  });
  return { files, databases: databases.length, faults };
}
