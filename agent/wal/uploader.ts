/** Copies the host's pieces to the repository. The log and the base backups go side by side, so a long upload holds up no commit. */
import { existsSync, rmSync } from "node:fs";
import { admitToLog, admitToRepository } from "../backups/admission.ts";
import { createRemote, openRemote, snapshotsOf } from "../backups/remote.ts";
import { EXIT, hasCode } from "../backups/restic.ts";
import { isHeld, readState, STATE, writeState } from "../backups/state.ts";
import type { Config } from "../config.ts";
import { folderOf, type LocalPieces } from "./local.ts";
import { fullest, type Piece, unwantedPieces } from "./pieces.ts";
import { RemotePieces } from "./remote.ts";
import { RepeatedTask } from "./task.ts";

/** Each start of restic costs half a second of CPU. */
const UPLOAD_EVERY_MS = 25_000;
const HOUR_MS = 3_600_000;

export class Uploader {
  /** As far as this agent has seen. */
  pieces: readonly Piece[] = [];
  /** When the repository last had all of the log that the host had. */
  caughtUpAt = Date.now();
  readonly #config: Config;
  readonly #local: LocalPieces;
  readonly #signal: AbortSignal;
  readonly #logs = new RepeatedTask(() => this.#uploadLogs(), UPLOAD_EVERY_MS);
  readonly #bases = new RepeatedTask(() => this.#upload("base"), 5 * 60_000);
  readonly #tidy = new RepeatedTask(() => this.#removeUnwanted());
  #remote: RemotePieces | undefined;
  #startedAt = 0;
  #tidiedAt = Date.now() - HOUR_MS + 10 * 60_000;

  constructor(config: Config, local: LocalPieces, signal: AbortSignal) {
    this.#config = config;
    this.#local = local;
    this.#signal = signal;
  }

  get failure() {
    return this.#logs.failure ?? this.#bases.failure ?? this.#tidy.failure;
  }

  get warning(): string | undefined {
    if (!this.#remote?.refusal) return undefined;
    const { environment } = this.#config;
    const cost =
      this.#remote.refusal === "locks"
        ? "so the log is uploaded only once an hour"
        : `so uploads get slower until you run "firsthop prune ${environment}"`;
    return `The host's key cannot delete in ${this.#remote.restic.address}, ${cost}. Let it delete in that folder.`;
  }

  has({ id, to }: Piece): boolean {
    return this.pieces.some((each) => each.id === id && each.to >= to);
  }

  /** Starts what is due, and does not wait for it. */
  wake(): void {
    const now = Date.now();
    if (this.#pending("log").length === 0) this.caughtUpAt = now;
    // restic reads every lock that was left, at each start.
    const interval = this.#remote?.refusal === "locks" ? HOUR_MS : UPLOAD_EVERY_MS;
    const hasWork = !this.#remote || this.#pending("log").length > 0 || now > this.#tidiedAt + HOUR_MS;
    if (hasWork && now >= this.#startedAt + interval) void this.#logs.run();
    if (this.#pending("base").length === 0) this.#bases.reset();
    else if (this.#remote && !this.#tidy.running) void this.#bases.run();
  }

  /** With the tidy-up, as a backup has. */
  async uploadNow(): Promise<void> {
    await this.#logs.running;
    this.#tidiedAt = 0;
    this.#logs.reset();
    await this.#logs.run();
    this.wake();
  }

  /** For data that is not to be uploaded: the repository lacks nothing. */
  reset(): void {
    this.caughtUpAt = Date.now();
    this.#logs.reset();
  }

  /** restic removes its lock as it stops. */
  async stopped(): Promise<void> {
    await Promise.all([this.#logs.running, this.#bases.running]);
  }

  /** A new host's pieces from before its restore are of another series, and stay on it. */
  #pending(kind: Piece["kind"]): Piece[] {
    const series = readState(STATE.series);
    return this.#local.all.filter(
      (piece) => piece.kind === kind && piece.series === series && !this.has(piece),
    );
  }

  async #uploadLogs(): Promise<void> {
    const began = Date.now();
    this.#startedAt = began;
    try {
      this.#remote ??= await this.#connect();
      await this.#upload("log");
    } catch (error) {
      this.#remote = undefined;
      throw error;
    }
    this.caughtUpAt = Math.max(this.caughtUpAt, began);
    if (began < this.#tidiedAt + HOUR_MS || this.#bases.running || isHeld(STATE.hold)) return;
    this.#tidiedAt = began;
    await this.#tidy.run();
  }

  async #upload(kind: Piece["kind"]): Promise<void> {
    for (const piece of this.#pending(kind)) {
      const earlier = this.pieces.find(({ id }) => id === piece.id);
      const uploaded = await this.#remote?.upload(piece, folderOf(piece), earlier, this.#signal);
      if (uploaded) this.pieces = fullest([...this.pieces, uploaded]);
    }
  }

  async #connect(): Promise<RemotePieces> {
    const backups = await openRemote(this.#signal);
    const own = snapshotsOf(backups.listing?.snapshots ?? [], this.#config.name);
    if (!backups.listing?.unreadable) admitToRepository(this.#config, backups.restic.address, own);
    const made = backups.listing ? backups : await createRemote(this.#signal);
    const remote = await RemotePieces.beside(made, this.#config.name, this.#signal);
    const pieces = await remote.list(this.#signal);
    if (own.length === 0) admitToLog(this.#config, pieces ?? []);
    if (!pieces) await remote.restic.run(["init"], { signal: this.#signal });
    // An agent that died while it pruned has left a lock that would stop uploads for half an hour.
    if (existsSync(STATE.pruningWal))
      await remote.restic.run(["unlock", "--remove-all"], { signal: this.#signal });
    rmSync(STATE.pruningWal, { force: true });
    this.pieces = fullest(pieces ?? []);
    return remote;
  }

  async #removeUnwanted(): Promise<void> {
    const remote = this.#remote;
    if (!remote) return;
    // A prune's lock is exclusive, so one that cannot be removed would stop every upload.
    if (remote.refusal === "locks") return;
    const pieces = (await remote.list(this.#signal, true)) ?? [];
    const unwanted = unwantedPieces(pieces, Date.now() - Number(this.#config.wal?.keepMs));
    this.pieces = fullest(pieces.filter((piece) => !unwanted.includes(piece)));
    writeState(STATE.pruningWal, "");
    try {
      remote.refusal = (await remote.remove(unwanted, "5s", this.#signal)) ? undefined : "snapshots";
    } catch (error) {
      // Another's lock only puts it off. After any other failure the lock may be this agent's own.
      if (!hasCode(error, EXIT.locked)) {
        this.#remote = undefined;
        throw error;
      }
    }
    rmSync(STATE.pruningWal);
  }
}
