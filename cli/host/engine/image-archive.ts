/** An image as `docker save` writes it, on its way from one engine to another. */
import { createReadStream, createWriteStream } from "node:fs";
import { pipeline as joined, Readable } from "node:stream";
import { buffer, json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import type Docker from "dockerode";
import { membersOf } from "../../backups/volumes/archive.ts";
import { Failure } from "../../terminal/failure.ts";
import { request } from "./images.ts";
import { platformQuery } from "./platform.ts";

const BLOCK = 512;
const GZIP_MAGIC = 0x1f8b;

/** A member of the archive: its headers start at `from`, its content at `at`, and the next member at `to`. */
interface Part {
  readonly name: string;
  readonly from: number;
  readonly at: number;
  readonly bytes: number;
  readonly to: number;
}

export interface Shipment {
  readonly file: string;
  readonly parts: readonly Part[];
  /** What the engine writes while it loads: the archive, and then the layers' files. */
  readonly diskBytes: number;
}

/** To a file, because the list that tells which member is which layer comes last. */
export async function saveImage(docker: Docker, image: Docker.ImageInspectInfo, file: string): Promise<void> {
  const saving = { method: "GET", path: `/images/${image.Id}/get?`, options: platformQuery(image) };
  const archive = await request<Readable>(docker, { ...saving, isStream: true });
  await pipeline(archive, createWriteStream(file, { mode: 0o600 }));
}

/** The archive without the first `held` of the image's `layers`. */
export async function shipmentOf(file: string, layers: readonly string[], held: number): Promise<Shipment> {
  const all: Part[] = [];
  const refuse = (fault: string) => new Failure(`What this machine's Docker saved ${fault}. Deploy again.`);
  for await (const { name, at, bytes } of membersOf(file, refuse))
    all.push({ name, at, bytes, from: all.at(-1)?.to ?? 0, to: at + Math.ceil(bytes / BLOCK) * BLOCK });
  const manifest = all.find(({ name }) => name === "manifest.json");
  if (!manifest) throw refuse("has no manifest.json");
  const [{ Layers }] = (await json(slice(file, manifest.at, manifest.bytes))) as [{ Layers: string[] }];

  // A layer that comes twice is in the archive once.
  const isWanted = (index: number) => layers.includes(layers[index] as string, held);
  const skipped = Layers.filter((_, index) => !isWanted(index));
  const parts = all.filter(({ name }) => !skipped.includes(name));
  const sizes = parts.map(
    async (part) => part.to - part.from + (Layers.includes(part.name) ? await unpackedBytes(file, part) : 0),
  );
  return { file, parts, diskBytes: (await Promise.all(sizes)).reduce((sum, each) => sum + each, 0) };
}

/** Returns the ID that the engine gave it, and how many bytes went over the connection. */
export async function loadImage(docker: Docker, { file, parts }: Shipment) {
  let sentBytes = 0;
  async function* archive() {
    for (const { from, to } of parts) yield* slice(file, from, to - from);
    yield Buffer.alloc(2 * BLOCK);
  }
  async function* counted(chunks: AsyncIterable<Buffer>) {
    for await (const chunk of chunks) {
      sentBytes += chunk.length;
      yield chunk;
    }
  }
  // The fastest level takes most of what there is to gain. An error reaches the request through the last stream.
  const packed = joined(archive, createGzip({ level: 1 }), () => {});
  const answer = await docker.loadImage(Readable.from(counted(packed), { objectMode: false }), {
    quiet: true,
  });
  const lines = (await buffer(answer)).toString().trim().split("\n");
  const messages = lines.map((line) => JSON.parse(line));
  const said = messages.map(({ stream, errorDetail }) => errorDetail?.message ?? stream ?? "").join("");
  const id = /^Loaded image(?: ID)?: (\S+)/m.exec(said)?.[1];
  // The containerd store reports a failure to unpack as progress.
  if (!id || messages.some(({ errorDetail }) => errorDetail) || /^Error unpacking/m.test(said))
    throw new Error(said.trim() || "the engine gave no answer");
  return { id, sentBytes };
}

/** gzip ends with the length of its content, less any whole 4 GiB. */
async function unpackedBytes(file: string, { at, bytes }: Part): Promise<number> {
  if (bytes < 4 || (await buffer(slice(file, at, 2))).readUInt16BE() !== GZIP_MAGIC) return bytes;
  return Math.max(bytes, (await buffer(slice(file, at + bytes - 4, 4))).readUInt32LE());
}

function slice(file: string, start: number, length: number): Readable {
  return createReadStream(file, { start, end: start + length - 1 });
}
