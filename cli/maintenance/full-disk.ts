/**
 * Maintenance on a full disk. "docker exec" needs a free block on the host, and so does the archive API of older engines.
 * Giving up the reserve frees some. On ext4 those are root's alone, so files are written by the archive API, which is root.
 */
import { randomBytes } from "node:crypto";
import { posix } from "node:path";
import type Docker from "dockerode";
import { END_OF_TAR, tarMember } from "../../agent/backups/tar.ts";
import { EDGE } from "../../traefik/layout.ts";
import { RESERVE } from "../../traefik/maintenance.ts";
import { exec } from "../host/engine/exec.ts";
import { poll } from "../system/poll.ts";
import { reasonOf } from "../terminal/failure.ts";

/** With less free than this, the usual way of writing a page, through drafts, might not fit. */
const LEAST_ROOM_BYTES = 2 * RESERVE.bytes;

/** Only an edge with room has its whole reserve for certain, so `reserveBytes` is 0 for any other. */
export async function roomAt(edge: Docker.Container): Promise<{ isFull: boolean; reserveBytes: number }> {
  const script = 'stat -f -c "%a %S %c %d" "$0"; stat -c %s "$1"';
  const said = await exec(edge, ["sh", "-c", script, EDGE.routesDirectory, RESERVE.file]).then(
    ({ stdout, stderr }) => stdout + stderr,
    reasonOf,
  );
  const numbers = /^(\d+) (\d+) (\d+) (\d+)\n(\d*)/.exec(said)?.slice(1).map(Number);
  if (!numbers) return { isFull: /no space left/i.test(said), reserveBytes: 0 };
  const [blocks = 0, blockBytes = 0, inodes = 0, freeInodes = 0, reserveBytes = 0] = numbers;
  const isFull = blocks * blockBytes < LEAST_ROOM_BYTES || (inodes > 0 && freeInodes < 10);
  return { isFull, reserveBytes: isFull ? 0 : reserveBytes };
}

export async function giveUpReserve(edge: Docker.Container): Promise<void> {
  const remove = async () =>
    (await exec(edge, ["rm", "-f", RESERVE.file]).catch(() => undefined))?.code === 0;
  if (await remove()) return;
  // For give-up-reserve.sh.
  const input = await edge.attach({ hijack: true, stream: true, stdin: true });
  input.on("error", () => {}).write("\n");
  await poll(5000, remove);
  input.end();
}

/** In the order given. The reserve is emptied first, for an edge that `giveUpReserve` could not reach, as on a swarm. */
export function writeFromReserve(edge: Docker.Container, files: Readonly<Record<string, string>>) {
  return putFiles(edge, { [RESERVE.file]: "", ...files });
}

/** As much of it as fits. Random, because some file systems store zeros in no room. */
export async function refillReserve(edge: Docker.Container): Promise<void> {
  await putFiles(edge, { [RESERVE.file]: randomBytes(RESERVE.bytes) }).catch(() => {});
}

async function putFiles(edge: Docker.Container, files: Readonly<Record<string, string | Buffer>>) {
  const [uid, gid] = EDGE.user.split(":").map(Number);
  const members = Object.entries(files).map(([file, content]) => {
    const path = posix.relative(EDGE.routesDirectory, file);
    return tarMember({ path, uid, gid, mtime: new Date() }, Buffer.from(content));
  });
  await edge.putArchive(Buffer.concat([...members, END_OF_TAR]), { path: EDGE.routesDirectory });
}
