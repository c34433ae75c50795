/**
 * Reads a tar's headers, and steps over its content. Names are bytes, held as Latin-1, since they need not be UTF-8.
 * This gives a bad archive a clear refusal. What keeps it inside its volume is the container that unpacks it.
 */
import { type FileHandle, open } from "node:fs/promises";
import { basename } from "node:path";
import { Failure } from "../../terminal/failure.ts";

const BLOCK = 512;
const LONGEST_EXTENSION = 2 ** 20;
const TYPES: Record<string, Member["type"]> = {
  ...{ "": "file", 0: "file", 7: "file", 6: "pipe", 3: "device", 4: "device" },
  ...{ 1: "hard link", 2: "symbolic link", 5: "folder" },
};

export interface Member {
  readonly type: "file" | "pipe" | "device" | "hard link" | "symbolic link" | "folder";
  readonly name: string;
  readonly target: string;
  readonly owner: string;
  /** In seconds since 1970. */
  readonly modified: number;
  /** Where its content is in the archive. */
  readonly at: number;
  readonly bytes: number;
}

/** Throws at a member that would not stay inside the folder that it is unpacked in. */
export async function* membersOf(path: string, refuse = notRestored(path)): AsyncGenerator<Member> {
  const file = await open(path);
  try {
    let long: { path?: string; linkpath?: string } = {};
    for (let offset = 0; ; ) {
      const header = await read(file, offset, BLOCK);
      if (header.length < BLOCK) throw refuse("is not a whole tar archive");
      if (/^\0+$/.test(header)) return;
      const field = (from: number, length: number) => header.slice(from, from + length).replace(/\0.*/s, "");
      const number = (from: number, length: number) => numberIn(header.slice(from, from + length));
      const [flag, bytes] = [field(156, 1), number(124, 12)];
      if (!field(257, 6).startsWith("ustar") || !(bytes >= 0)) throw refuse("is not a plain tar archive");

      const type = TYPES[flag];
      if (type) {
        const prefix = field(257, 6) === "ustar" ? field(345, 155) : "";
        const name = long.path ?? `${prefix && `${prefix}/`}${field(0, 100)}`;
        const target = long.linkpath ?? field(157, 100);
        const outside = [name, ...(type === "hard link" ? [target] : [])].find(leadsOutside);
        if (outside) throw refuse(`names ${shown(outside)}, which is outside the volume`);
        const [owner, modified] = [`${number(108, 8)}:${number(116, 8)}`, number(136, 12)];
        yield { type, name, target, owner, modified, at: offset + BLOCK, bytes: type === "file" ? bytes : 0 };
        long = {};
      } else if ("LKxg".includes(flag) && bytes <= LONGEST_EXTENSION) {
        long = { ...long, ...longNames(flag, await read(file, offset + BLOCK, bytes)) };
      } else throw refuse(`has a member of the unknown type ${shown(flag)}`);
      offset += BLOCK + (!type || type === "file" ? Math.ceil(bytes / BLOCK) * BLOCK : 0);
    }
  } finally {
    await file.close();
  }
}

const notRestored = (path: string) => (fault: string) =>
  new Failure(
    `${basename(path)} ${fault}, so it was not restored. Use another backup, or leave it out with --only.`,
  );

export const shown = (name: string) => JSON.stringify(Buffer.from(name, "latin1").toString());

const leadsOutside = (name: string) => name.startsWith("/") || name.split("/").includes("..");

async function read(file: FileHandle, position: number, length: number): Promise<string> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, position);
  return buffer.toString("latin1", 0, bytesRead);
}

/** Octal, or base 256 behind a set top bit. */
function numberIn(field: string): number {
  if (field[0] !== "\x80") return Number.parseInt(field.replaceAll("\0", " ").trim() || "0", 8);
  return [...field.slice(1)].reduce((sum, digit) => sum * 256 + digit.charCodeAt(0), 0);
}

/** GNU's headers hold one name each. POSIX's hold records: "<length> <key>=<value>\n". */
function longNames(flag: string, text: string): Record<string, string> {
  if (flag === "L" || flag === "K")
    return { [flag === "L" ? "path" : "linkpath"]: text.replace(/\0.*/s, "") };
  const records: Record<string, string> = {};
  for (let rest = flag === "x" ? text : ""; Number.parseInt(rest, 10) > 0; ) {
    const length = Number.parseInt(rest, 10);
    const [, key, value = ""] = /^\d+ (path|linkpath)=(.*)\n$/s.exec(rest.slice(0, length)) ?? [];
    if (key) records[key] = value;
    rest = rest.slice(length);
  }
  return records;
}
