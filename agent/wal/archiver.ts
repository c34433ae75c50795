/** Keeps Postgres's write-ahead log on the host, with base backups to replay it on. The live database comes first. */
import { existsSync } from "node:fs";
import { freeBytes, isDiskLow, NoRoom, needRoom, SPARE_BYTES } from "../backups/room.ts";
import { isHeld, readState, STATE } from "../backups/state.ts";
import type { Config, WalConfig } from "../config.ts";
import { LocalPieces } from "./local.ts";
import {
  lastGap,
  type Piece,
  replaysOf,
  SEGMENT_BYTES,
  segmentStart,
  spansOf,
  unwantedPieces,
} from "./pieces.ts";
import {
  baseBackup,
  Gap,
  isPostgresAway,
  type Position,
  readLog,
  readPosition,
  releaseSlot,
} from "./postgres.ts";
import type { WalReport } from "./status.ts";
import { RepeatedTask } from "./task.ts";
import { Uploader } from "./uploader.ts";

const WAKE_MS = 10_000;
/** Less than a segment is stored at every third wake, so that a quiet week is not 60,000 files. */
const CHUNK_EVERY_MS = 25_000;
const HOUR_MS = 3_600_000;
/** A new base backup is due at this age, or once the log since outgrows both it and this size. That bounds a replay. */
const BASE = { ageMs: 72 * HOUR_MS, logBytes: 2e9 };

export class WalArchiver {
  readonly #config: WalConfig;
  readonly #stopping = new AbortController();
  readonly #local = new LocalPieces();
  readonly #uploader: Uploader | undefined;
  readonly #capture = new RepeatedTask(() => this.#captureLog().catch((error) => this.#unlessAway(error)));
  readonly #base = new RepeatedTask(
    () => this.#takeBase().catch((error) => this.#unlessAway(error)),
    HOUR_MS,
  );
  #chunkAt = 0;
  #isPaused = false;

  constructor(config: Config, wal: WalConfig) {
    this.#config = wal;
    if (process.env.RESTIC_REPOSITORY)
      this.#uploader = new Uploader(config, this.#local, this.#stopping.signal);
    setInterval(() => this.#capture.run(), WAKE_MS);
    void this.#capture.run();
  }

  get report(): WalReport {
    const { all, newestLog } = this.#local;
    const uploader = this.#uploader;
    // While nothing is written, nothing is uploaded, and the repository's copy is as new as the host's.
    const uploaded = newestLog && uploader?.has(newestLog) ? [newestLog] : [];
    return {
      onHost: spansOf(all),
      gapAt: lastGap(all),
      failure: this.#capture.failure ?? this.#base.failure,
      repository: uploader && {
        spans: spansOf([...uploader.pieces, ...uploaded]),
        caughtUpAt: uploader.caughtUpAt,
        failure: uploader.failure,
        warning: uploader.warning,
      },
    };
  }

  /** Stores the log up to this moment. */
  async flush(): Promise<void> {
    await this.#capture.running;
    this.#chunkAt = 0;
    await this.#capture.run();
  }

  /** Stores the log up to this moment, in the repository too. */
  async upload(): Promise<void> {
    await this.flush();
    if (!this.#isPaused) await this.#uploader?.uploadNow();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#uploader?.stopped();
  }

  /** An upgrade shuts the agent out on purpose, as it does every client. */
  #unlessAway(error: Error): void {
    if (!this.#stopping.signal.aborted && !isPostgresAway(error) && !existsSync(STATE.restoring)) throw error;
  }

  /** Not while a restore is trying it out, nor if it is new and awaits a restore. The backups say so. */
  #isAdmitted({ cluster }: Position): boolean {
    const admitted = readState(STATE.cluster);
    if (admitted) return admitted === cluster;
    return !existsSync(STATE.restoring) || cluster === this.#local.newestLog?.cluster;
  }

  async #captureLog(): Promise<void> {
    const { signal } = this.#stopping;
    try {
      this.#trim();
      const position = await readPosition(this.#local.newestLog, signal);
      this.#isPaused = !this.#isAdmitted(position);
      if (this.#isPaused) return await releaseSlot(signal);
      await this.#store(position);
      if (this.#isBaseDue()) void this.#base.run();
    } catch (error) {
      // Postgres would otherwise keep the log on the same full disk.
      if (error instanceof NoRoom) await releaseSlot(signal);
      throw error;
    } finally {
      if (this.#isPaused) this.#uploader?.reset();
      else this.#uploader?.wake();
    }
  }

  async #store(position: Position): Promise<void> {
    const last = this.#local.newestLog;
    const series = readState(STATE.series);
    const continues = last?.cluster === position.cluster && last.series === series && last.to <= position.to;
    if (continues) {
      if (position.to - last.to < SEGMENT_BYTES && Date.now() < this.#chunkAt + CHUNK_EVERY_MS) return;
      try {
        return await this.#append(last, position);
      } catch (error) {
        if (!(error instanceof Gap)) throw error;
        console.log("Postgres removed log that was not stored yet, so a new base backup is taken.");
      }
    }
    const start = { ...position, series, image: this.#config.image, chain: position.at };
    await this.#append(this.#newLog(start, segmentStart(position.to - 1), position.at), position);
  }

  #newLog(like: Pick<Piece, keyof Position | "series" | "image" | "chain">, from: number, at: number): Piece {
    return { ...like, id: `${like.chain}-log-${from}`, kind: "log", from, to: from, startedAt: at, bytes: 0 };
  }

  async #append(last: Piece, position: Position): Promise<void> {
    needRoom(0, "the write-ahead log");
    // With nothing new, the stored log is still all that there is.
    if (position.to === last.to) return this.#local.save({ ...last, at: position.at });
    const isOld = position.at > last.startedAt + HOUR_MS;
    let piece = isOld ? this.#newLog(last, last.to, position.at) : last;
    while (piece.to < position.to) {
      needRoom(0, "the write-ahead log");
      const to = Math.min(position.to, segmentStart(piece.to) + SEGMENT_BYTES);
      const bytes = await readLog(position, piece.to, to);
      piece = { ...piece, to, bytes: to - piece.from, at: to === position.to ? position.at : piece.at };
      await this.#local.addChunk(piece, bytes);
    }
    this.#chunkAt = Date.now();
  }

  /** Of the chain that is growing, wherever it is kept. */
  #newestBase(): Piece | undefined {
    const chain = this.#local.newestLog?.chain;
    const pieces = [...this.#local.all, ...(this.#uploader?.pieces ?? [])];
    return pieces
      .filter((each) => each.kind === "base" && each.chain === chain)
      .sort((a, b) => b.at - a.at)[0];
  }

  #isBaseDue(): boolean {
    const [base, log] = [this.#newestBase(), this.#local.newestLog];
    if (!base || !log) return true;
    return log.at > base.at + BASE.ageMs || log.to - base.from > Math.max(base.bytes, BASE.logBytes);
  }

  async #takeBase(): Promise<void> {
    const { signal } = this.#stopping;
    const log = this.#local.newestLog;
    if (!log) return;
    const id = `${log.chain}-base-${log.at}`;
    const bytes = await this.#local.addBase(id, baseBackup(!this.#newestBase(), signal));
    // The data is whole only with the log up to this moment.
    const ended = Date.now();
    await this.flush();
    const end = this.#local.newestLog;
    if (end?.chain !== log.chain || end.at < ended) return this.#local.remove({ id });
    const from = segmentStart(log.to - 1);
    await this.#local.save({
      ...end,
      id,
      kind: "base",
      from,
      startedAt: log.at,
      image: this.#config.image,
      bytes,
    });
    console.log(`The base backup holds ${bytes} bytes.`);
    this.#uploader?.wake();
  }

  /** Removes what is past its time. On a low disk it then removes the oldest of what the newest replay can do without. */
  #trim(): void {
    // A restore may be reading them, and a base backup needs the log since its start.
    if (isHeld(STATE.hold) || this.#base.running) return;
    const local = this.#local;
    for (const piece of unwantedPieces(local.all, Date.now() - this.#config.keepMs)) local.remove(piece);
    if (!isDiskLow()) return;
    const newest = replaysOf([...local.all, ...(this.#uploader?.pieces ?? [])]).at(-1);
    const isNeeded = (piece: Piece) =>
      piece === local.newestLog ||
      (piece.chain === newest?.base.chain && piece.to > newest.base.from && !this.#uploader?.has(piece));
    for (const piece of local.all) {
      // Pieces that are small beside what is free stay, since their room would not help.
      if (!isDiskLow() || local.bytes < Math.max(freeBytes(), SPARE_BYTES) / 4) return;
      if (!isNeeded(piece) || freeBytes() < SPARE_BYTES) local.remove(piece);
    }
  }
}
