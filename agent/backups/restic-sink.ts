/** Stores one run in a repository, as format.ts lays it out. */
import { readableName, statOf, usageOf } from "./files.ts";
import { TAGS, type VolumeEntry, volumeFile, volumeRoot } from "./format.ts";
import { EXIT, hasCode, type Restic, type RunOptions } from "./restic.ts";
import { type Sink, saveSummed } from "./sink.ts";
import { type Member, membersIn, packTar } from "./tar.ts";

export interface RunName {
  readonly name: string;
  readonly series: string;
  readonly run: string;
}

export class ResticSink implements Sink {
  readonly compresses = true;
  /** What restic wrote to stderr. */
  readonly warnings: string[] = [];
  /** The snapshots that the backup consists of, by what they hold, in the order that they were stored. */
  readonly stored = new Map<string, { readonly id: string; readonly bytes: number }>();
  readonly #restic: Restic;
  readonly #flags: readonly string[];
  readonly #signal: AbortSignal;

  constructor(restic: Restic, { name, series, run }: RunName, signal: AbortSignal) {
    this.#restic = restic;
    this.#signal = signal;
    const tags = `${TAGS.owner}${name},${TAGS.run}${run}`;
    this.#flags = [
      "backup",
      "--json",
      "--quiet",
      "--no-scan",
      "--retry-lock=30m",
      "--host",
      series,
      "--tag",
      tags,
    ];
  }

  saveFile(file: string, input: AsyncIterable<Uint8Array>): Promise<void> {
    return this.#store(file, ["--force", "--stdin", "--stdin-filename", file], input);
  }

  takeVolumes(settings: readonly string[]): Promise<void> {
    return this.#store(settings.join(), settings.map(volumeRoot));
  }

  saveTaken(setting: string): Promise<VolumeEntry> {
    return this.#saveTar(setting, []);
  }

  async saveLive(
    setting: string,
    leftOut: readonly string[],
    copies: readonly Member[],
  ): Promise<VolumeEntry> {
    const pattern = (path: string) =>
      `${volumeRoot(setting)}${readableName(path)
        .slice(1)
        .replace(/[*?[\\]/g, "\\$&")}`;
    await this.#store(setting, [...leftOut.map((path) => `--exclude=${pattern(path)}`), volumeRoot(setting)]);
    return this.#saveTar(setting, copies);
  }

  /** restic does not restore the owner and mode of the folder that it restores into, so the tar has those. */
  async #saveTar(setting: string, copies: readonly Member[]): Promise<VolumeEntry> {
    const root = volumeRoot(setting);
    const stats = statOf(root, ".");
    const tar = packTar([...membersIn(root, stats ? [{ path: ".", stats }] : []), ...copies]);
    return { ...(await saveSummed(this, volumeFile(setting), tar)), tree: usageOf(root) };
  }

  async #store(key: string, args: readonly string[], input?: RunOptions["input"]): Promise<void> {
    const warnings: string[] = [];
    let summary = "";
    try {
      for await (const chunk of this.#restic.output([...this.#flags, ...args], {
        input,
        warnings,
        signal: this.#signal,
      }))
        summary += chunk;
    } catch (error) {
      // The snapshot is made. A file that was deleted under it is no fault.
      const errors = warnings.filter((line) => line.includes('"message_type":"error"'));
      const isGone = (line: string) => /no such file or directory|not a directory|changed type/.test(line);
      if (!hasCode(error, EXIT.unreadFiles) || !errors.every(isGone)) throw error;
    }
    const { snapshot_id: id, total_bytes_processed: bytes } = JSON.parse(summary);
    this.stored.set(key, { id, bytes });
    this.warnings.push(...warnings);
  }
}
