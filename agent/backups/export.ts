/**
 * Sends a backup to `firsthop backup DIR`, on standard output. A file's size is not known beforehand, so the stream is a
 * tar with a member for each piece. An empty member begins its file, or begins it again. The manifest comes last.
 */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, rmSync } from "node:fs";
import type { Contents } from "../config.ts";
import { capture } from "./capture.ts";
import { bytesOf, copyUnlessGone, versionOf, walk } from "./files.ts";
import { type VolumeEntry, volumeFile, volumeRoot } from "./format.ts";
import { needRoom } from "./room.ts";
import { type Sink, saveSummed } from "./sink.ts";
import { STATE } from "./state.ts";
import { END_OF_TAR, linkTarget, type Member, membersIn, packTar, tarMember } from "./tar.ts";

const SIGN_OF_LIFE_MS = 60_000;

async function send(bytes: Uint8Array): Promise<void> {
  if (!process.stdout.write(bytes)) await once(process.stdout, "drain");
}

class StreamSink implements Sink {
  readonly compresses = false;
  /** For each volume that was taken: its members by path, with their bytes in the scratch folder. */
  readonly #taken = new Map<string, Map<string, Member>>();

  async saveFile(path: string, content: AsyncIterable<Uint8Array>): Promise<void> {
    await send(tarMember({ path }, new Uint8Array()));
    for await (const piece of content) if (piece.length > 0) await send(tarMember({ path }, piece));
  }

  async takeVolumes(settings: readonly string[]): Promise<void> {
    for (const setting of settings) {
      const root = volumeRoot(setting);
      const [earlier, taken] = [this.#taken.get(setting), new Map<string, Member>()];
      for (const { path, stats } of walk(root)) {
        const known = earlier?.get(path);
        const content = known?.content ?? Buffer.from(`${STATE.scratch}/${randomUUID()}`);
        if (stats.isFile() && versionOf(known?.stats) !== versionOf(stats)) {
          rmSync(content, { force: true });
          needRoom(Number(stats.size), `a copy of ${setting}`);
          await copyUnlessGone(bytesOf(root, path), content);
        }
        const target = stats.isSymbolicLink() ? linkTarget(bytesOf(root, path)) : undefined;
        taken.set(path, { path, stats, content, target });
      }
      this.#taken.set(setting, taken);
    }
  }

  async saveTaken(setting: string): Promise<VolumeEntry> {
    const members = [...(this.#taken.get(setting)?.values() ?? [])];
    const digest = await saveSummed(this, volumeFile(setting), packTar(members));
    for (const { content } of members) rmSync(content, { force: true });
    return digest;
  }

  saveLive(setting: string, leftOut: readonly string[], copies: readonly Member[]): Promise<VolumeEntry> {
    const root = volumeRoot(setting);
    function* members() {
      for (const member of membersIn(root, walk(root))) if (!leftOut.includes(member.path)) yield member;
      yield* copies;
    }
    return saveSummed(this, volumeFile(setting), packTar(members()));
  }
}

export async function exportBackup(contents: Contents): Promise<void> {
  console.log = console.error;
  setInterval(() => console.error(), SIGN_OF_LIFE_MS).unref();
  mkdirSync(STATE.scratch, { recursive: true });
  await capture(contents, new StreamSink(), new AbortController().signal);
  await send(END_OF_TAR);
  // The engine can drop the last output of a process that has exited, so this one waits for the command to close its input.
  await once(process.stdin.resume(), "end");
}
