/** The engine takes and gives a container's files as a tar, and needs no process in it for that. Small files only. */
import { buffer } from "node:stream/consumers";
import type Docker from "dockerode";

const BLOCK = 512;
const AT = { mode: 100, size: 124, checksum: 148, type: 156 };

const padded = (bytes: number) => Math.ceil(bytes / BLOCK) * BLOCK;

/** Only root can read it. */
export async function putFile(container: Docker.Container, folder: string, name: string, content: Buffer) {
  // Two empty blocks end an archive.
  const tar = Buffer.alloc(BLOCK + padded(content.length) + 2 * BLOCK);
  tar.write(name);
  tar.write("0000600", AT.mode);
  tar.write(content.length.toString(8).padStart(11, "0"), AT.size);
  tar.write(`${" ".repeat(8)}0`, AT.checksum);
  const checksum = tar.subarray(0, BLOCK).reduce((sum, byte) => sum + byte);
  tar.write(`${checksum.toString(8).padStart(6, "0")}\0`, AT.checksum);
  content.copy(tar, BLOCK);
  await container.putArchive(tar, { path: folder });
}

/** The content of each file at or under a path. */
export async function getFiles(container: Docker.Container, path: string): Promise<Buffer[]> {
  const tar = await buffer(await container.getArchive({ path }));
  const files: Buffer[] = [];
  for (let header = 0; tar[header]; ) {
    const size = Number.parseInt(tar.toString("latin1", header + AT.size, header + AT.size + 12), 8);
    const start = header + BLOCK;
    if (tar[header + AT.type] === "0".charCodeAt(0)) files.push(tar.subarray(start, start + size));
    header = start + padded(size);
  }
  return files;
}
