/**
 * The pieces on the host, each in a folder named by its ID. `piece.json` there describes it, and is written last. A base
 * backup is `base.tar.zst`. The log is in chunks of one segment at most, named `<from>-<at>.zst`.
 */
import { createWriteStream, existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { rename, writeFile } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { constants, createZstdCompress, zstdCompress } from "node:zlib";
import { usageOf } from "../backups/files.ts";
import { needRoom } from "../backups/room.ts";
import { readState, STATE } from "../backups/state.ts";
import { fullest, type Piece } from "./pieces.ts";

export const BASE_FILE = "base.tar.zst";
export const CHUNK_FILE = /^(\d+)-(\d+)\.zst$/;

const QUICKLY = { params: { [constants.ZSTD_c_compressionLevel]: 1, [constants.ZSTD_c_checksumFlag]: 1 } };

export const folderOf = ({ id }: Pick<Piece, "id">) => `${STATE.wal}/${id}`;
const describedIn = (id: string) => `${folderOf({ id })}/piece.json`;
/** Outside the piece's folder, which restic may be reading. */
const draftOf = ({ kind }: Pick<Piece, "kind">) => `${STATE.wal}/${kind}.draft`;

const folders = () => (existsSync(STATE.wal) ? readdirSync(STATE.wal) : []);

/** Oldest first. */
export function readLocalPieces(): Piece[] {
  const whole = folders().filter((id) => existsSync(describedIn(id)));
  return fullest(whole.map((id) => JSON.parse(readState(describedIn(id)))));
}

/** For the one process that writes them. */
export class LocalPieces {
  #pieces = readLocalPieces();

  constructor() {
    for (const id of folders())
      if (!existsSync(describedIn(id))) rmSync(folderOf({ id }), { recursive: true });
  }

  get all(): readonly Piece[] {
    return this.#pieces;
  }

  get newestLog(): Piece | undefined {
    return this.#pieces.findLast(({ kind }) => kind === "log");
  }

  get bytes(): number {
    return existsSync(STATE.wal) ? usageOf(STATE.wal).bytes : 0;
  }

  /** `piece` is as it will be with these bytes at its end. */
  async addChunk(piece: Piece, bytes: Buffer): Promise<void> {
    const name = `${piece.to - bytes.length}-${piece.at}.zst`;
    await this.#write(piece, name, await promisify(zstdCompress)(bytes, QUICKLY));
    await this.save(piece);
  }

  /** Returns the tar's size. The base backup counts only once it is `save`d. */
  async addBase(id: string, tar: AsyncIterable<Buffer>): Promise<number> {
    const draft = draftOf({ kind: "base" });
    let bytes = 0;
    async function* counted() {
      for await (const chunk of tar) {
        needRoom(0, "a base backup");
        bytes += chunk.length;
        yield chunk;
      }
    }
    try {
      await pipeline(counted, createZstdCompress(QUICKLY), createWriteStream(draft, { flush: true }));
      mkdirSync(folderOf({ id }));
      await rename(draft, `${folderOf({ id })}/${BASE_FILE}`);
      return bytes;
    } finally {
      rmSync(draft, { force: true });
    }
  }

  async save(piece: Piece): Promise<void> {
    await this.#write(piece, "piece.json", JSON.stringify(piece));
    this.#pieces = fullest([...this.#pieces.filter(({ id }) => id !== piece.id), piece]);
  }

  remove({ id }: Pick<Piece, "id">): void {
    rmSync(describedIn(id), { force: true });
    rmSync(folderOf({ id }), { recursive: true, force: true });
    this.#pieces = this.#pieces.filter((piece) => piece.id !== id);
  }

  async #write(piece: Piece, name: string, content: Buffer | string): Promise<void> {
    mkdirSync(folderOf(piece), { recursive: true });
    await writeFile(draftOf(piece), content, { flush: true });
    await rename(draftOf(piece), `${folderOf(piece)}/${name}`);
  }
}
