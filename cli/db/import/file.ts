/** A dump on this machine. All that can be told without a server is checked before anything is asked or sent. */
import { randomUUID } from "node:crypto";
import { type FileHandle, open, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { progress } from "../../backups/progress.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { piecesOf } from "./statements.ts";
import { type Survey, surveyOf } from "./survey.ts";

export interface DumpFile {
  readonly name: string;
  readonly bytes: number;
  /** Absent for the custom format, which only pg_restore can read. */
  readonly survey?: Survey;
  /** Its bytes, unzipped. The progress is shown under `label`. */
  read(label: string): AsyncIterable<Buffer>;
}

const CHUNK_BYTES = 256 * 1024;
export const MAKE_A_DUMP = 'Make one with "pg_dump --format=custom --file=app.dump URL".';

export async function openFile(path: string): Promise<DumpFile> {
  const unreadable = ({ code }: NodeJS.ErrnoException): never => {
    // libpq's other way to name a database, "host=… password=…", arrives here.
    const name = path.replace(/(password\s*=).*/is, "$1***");
    throw new Failure(
      `${name} ${code === "ENOENT" ? "does not exist" : `cannot be read (${code})`}. Name a dump's file, or a postgres:// URL.`,
    );
  };
  if (!(await stat(path).catch(unreadable)).isFile())
    throw new Failure(`${path} is a folder or a pipe, and an import reads one file. ${MAKE_A_DUMP}`);
  return examine(path, await open(path).catch(unreadable));
}

/** The URL's query is a signature, so it is not shown. The file is unlinked at once, so that no copy is left behind. */
export async function download(url: URL): Promise<DumpFile> {
  const name = `${url.origin}${url.pathname}`;
  if (url.username || url.password)
    throw new Failure(`The URL of ${name} has a login, which is not sent. Download the file, and name it.`);
  const path = join(tmpdir(), `firsthop-import-${randomUUID()}`);
  const handle = await open(path, "wx+", 0o600);
  await rm(path);
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const shown = progress("Downloading");
    for await (const chunk of response.body ?? []) {
      await handle.appendFile(chunk);
      shown.add(chunk.length);
    }
    shown.end();
  } catch (error) {
    throw new Failure(
      `${name} could not be downloaded (${reasonOf((error as Error).cause ?? error)}). A signed URL expires, so get a new one, and put it in quotes.`,
    );
  }
  return examine(name, handle);
}

async function examine(name: string, handle: FileHandle): Promise<DumpFile> {
  const { size: bytes } = await handle.stat();
  async function* stored(label?: string): AsyncGenerator<Buffer> {
    const shown = label ? progress(label, bytes) : undefined;
    for (let position = 0; ; ) {
      const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(CHUNK_BYTES), { position });
      if (bytesRead === 0) return shown?.end();
      position += bytesRead;
      shown?.add(bytesRead);
      yield buffer.subarray(0, bytesRead);
    }
  }
  async function* unzipped(label?: string): AsyncGenerator<Buffer> {
    try {
      yield* pipeline(Readable.from(stored(label)), createGunzip(), () => {});
    } catch (error) {
      throw new Failure(`${name} is cut short or damaged (gzip: ${reasonOf(error)}). Fetch it again.`);
    }
  }
  const read = (await startOf(stored())).startsWith("\x1f\x8b") ? unzipped : stored;
  const start = await startOf(read());
  if (start.startsWith("PGDMP")) return { name, bytes, read };
  if (start.startsWith("\xff\xfe"))
    throw new Failure(
      `${name} is in UTF-16, as PowerShell's > writes it, which spoils a dump. ${MAKE_A_DUMP}`,
    );
  if (start === "" || start.includes("\0"))
    throw new Failure(`${name} is not a dump in pg_dump's custom or plain format. ${MAKE_A_DUMP}`);
  return { name, bytes, read, survey: await surveyOf(name, piecesOf(read("Checking the dump"))) };
}

async function startOf(chunks: AsyncIterable<Buffer>): Promise<string> {
  for await (const chunk of chunks) return chunk.toString("latin1", 0, 512);
  return "";
}
