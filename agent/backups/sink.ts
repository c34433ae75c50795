import { createHash } from "node:crypto";
import type { Digest, VolumeEntry } from "./format.ts";
import type { Member } from "./tar.ts";

/** Where a backup goes: into a repository, or to the command that saves it in a folder. */
export interface Sink {
  /** restic compresses by itself, and could not find the unchanged parts of a compressed dump. */
  readonly compresses: boolean;
  /** A second call for one file starts it again. */
  saveFile(file: string, content: AsyncIterable<Uint8Array>): Promise<void>;
  /** Takes the volumes' files as they are now. A later call replaces that, and reads only what has changed. */
  takeVolumes(settings: readonly string[]): Promise<void>;
  /** Completes a volume that was taken. */
  saveTaken(setting: string): Promise<VolumeEntry>;
  /** Saves a volume's files as they are read, without those in `leftOut`, and with `copies` of them. */
  saveLive(setting: string, leftOut: readonly string[], copies: readonly Member[]): Promise<VolumeEntry>;
}

export async function saveSummed(
  sink: Sink,
  file: string,
  content: AsyncIterable<Uint8Array>,
): Promise<Digest> {
  const hash = createHash("sha256");
  let bytes = 0;
  async function* summed() {
    for await (const chunk of content) {
      hash.update(chunk);
      bytes += chunk.length;
      yield chunk;
    }
  }
  await sink.saveFile(file, summed());
  return { bytes, sha256: hash.digest("hex") };
}
