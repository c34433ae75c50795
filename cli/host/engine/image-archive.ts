/** An image as `docker save` writes it, on its way from one engine to another. */
import { createReadStream, createWriteStream } from "node:fs";
import { pipeline as joined, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import type Docker from "dockerode";
import { entries, type ReadEntry } from "tar/core";
import { END_OF_TAR, paddingFor, tarHeader } from "../../../agent/backups/tar.ts";
import { Failure } from "../../terminal/failure.ts";
import { request } from "./images.ts";
import { platformQuery } from "./platform.ts";

const GZIP_MAGIC = 0x1f8b;

export interface Shipment {
  readonly file: string;
  /** The members that the engine has already. */
  readonly skipped: readonly string[];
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
  const sizes = new Map<string, { bytes: number; unpacked: number }>();
  let paths: string[] | undefined;
  for await (const entry of membersIn(file)) {
    if (entry.path === "manifest.json") paths = JSON.parse(await entry.text())[0].Layers;
    else sizes.set(entry.path, { bytes: entry.size, unpacked: await unpackedBytes(entry) });
  }
  if (!paths) throw new Failure("What this machine's Docker saved has no manifest.json. Deploy again.");

  // A layer that comes twice is in the archive once.
  const skipped = paths.filter((_, index) => !layers.includes(layers[index] as string, held));
  let diskBytes = 0;
  for (const [path, { bytes, unpacked }] of sizes)
    if (!skipped.includes(path)) diskBytes += bytes + (paths.includes(path) ? unpacked : 0);
  return { file, skipped, diskBytes };
}

/** Returns the ID that the engine gave it, and how many bytes went over the connection. */
export async function loadImage(docker: Docker, { file, skipped }: Shipment) {
  let sentBytes = 0;
  async function* archive() {
    for await (const entry of membersIn(file)) {
      const { type, path, linkpath, mode, size } = entry;
      if (skipped.includes(path)) continue;
      yield tarHeader({ type, path, linkpath, mode, size });
      yield* entry.body;
      yield paddingFor(size);
    }
    yield END_OF_TAR;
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
async function unpackedBytes({ body, size }: ReadEntry): Promise<number> {
  let [head, tail] = [Buffer.alloc(0), Buffer.alloc(0)];
  for await (const chunk of body) {
    if (head.length < 2) head = Buffer.concat([head, chunk.subarray(0, 2)]);
    tail = Buffer.concat([tail, chunk.subarray(-4)]).subarray(-4);
  }
  return size >= 4 && head.readUInt16BE() === GZIP_MAGIC ? Math.max(size, tail.readUInt32LE()) : size;
}

const membersIn = (file: string) =>
  entries(createReadStream(file, { highWaterMark: 2 ** 20 }), { strict: true });
