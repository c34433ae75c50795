/** Reads pieces back for a replay, from the host or the repository, as tars to unpack in an empty data folder. */
import { createReadStream, readdirSync, readFileSync, rmSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { createZstdDecompress, zstdDecompressSync } from "node:zlib";
import { openRemote } from "../backups/remote.ts";
import { END_OF_TAR, tarMember } from "../backups/tar.ts";
import { BASE_FILE, CHUNK_FILE, folderOf, readLocalPieces } from "./local.ts";
import { type Piece, type Replay, SEGMENT_BYTES, segmentStart } from "./pieces.ts";
import { segmentName } from "./postgres.ts";
import { RemotePieces } from "./remote.ts";

/** In the data folder: the position that the fetched log ends at. */
export const END_FILE = "firsthop_end";
const DOWNLOADED = "/cache/piece";

/** `name` is the environment's. With no `at`, all of the log is wanted. */
export interface Fetch extends Pick<Replay, "base" | "logs"> {
  readonly name: string;
  readonly at?: number | undefined;
}

/** `place` is "host" or "repository". */
export async function listPieces(place: string, name: string): Promise<Piece[]> {
  if (place === "host") return readLocalPieces();
  const backups = await openRemote();
  return (backups.listing && (await (await RemotePieces.beside(backups, name)).list())) ?? [];
}

const remoteOf = async ({ base, name }: Fetch) =>
  base.snapshot ? (await RemotePieces.beside(await openRemote(), name)).restic : undefined;

export async function fetchBase(fetch: Fetch): Promise<void> {
  const path = `${folderOf(fetch.base)}/${BASE_FILE}`;
  const restic = await remoteOf(fetch);
  const stored =
    restic?.output(["dump", "--no-lock", String(fetch.base.snapshot), path]) ?? createReadStream(path);
  await pipeline(stored, createZstdDecompress(), process.stdout);
}

export const fetchLog = (fetch: Fetch) => pipeline(segmentsOf(fetch), process.stdout);

async function* segmentsOf(fetch: Fetch): AsyncGenerator<Uint8Array> {
  const segment = Buffer.alloc(SEGMENT_BYTES);
  const member = (lsn: number) => tarMember({ path: `pg_wal/${segmentName(lsn)}` }, segment);
  let reached = fetch.base.from;
  for await (const { from, at, file } of chunksOf(fetch)) {
    if (from > reached) throw new Error(`A part of the log is missing, in ${segmentName(reached)}.`);
    const bytes = zstdDecompressSync(readFileSync(file));
    // A chunk that a killed agent wrote may overlap the next.
    if (from + bytes.length <= reached) continue;
    bytes.copy(segment, from % SEGMENT_BYTES);
    reached = from + bytes.length;
    if (reached === segmentStart(reached)) {
      yield member(from);
      segment.fill(0);
    }
    // DROP DATABASE takes effect before its commit, so no more log than the moment needs is replayed.
    if (at >= (fetch.at ?? Infinity) && reached >= fetch.base.to) break;
  }
  if (reached !== segmentStart(reached)) yield member(reached);
  yield tarMember({ path: END_FILE }, Buffer.from(String(reached)));
  yield END_OF_TAR;
}

async function* chunksOf(fetch: Fetch) {
  const restic = await remoteOf(fetch);
  for (const piece of fetch.logs) {
    rmSync(DOWNLOADED, { recursive: true, force: true });
    await restic?.run([
      "restore",
      "--no-lock",
      `${piece.snapshot}:${folderOf(piece)}`,
      "--target",
      DOWNLOADED,
    ]);
    const folder = restic ? DOWNLOADED : folderOf(piece);
    const chunks = readdirSync(folder).flatMap((name) => {
      const [, from, at] = CHUNK_FILE.exec(name) ?? [];
      return from ? { from: Number(from), at: Number(at), file: `${folder}/${name}` } : [];
    });
    const wanted = chunks.filter(({ from }) => from >= fetch.base.from && from < piece.to);
    if (wanted.length === 0) throw new Error(`A part of the log is missing, in ${segmentName(piece.from)}.`);
    yield* wanted.sort((a, b) => a.from - b.from || a.at - b.at);
  }
}
