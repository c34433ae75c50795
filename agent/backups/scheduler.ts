/** Keeps the backups' schedule, watches the disk for them, and runs one job at a time. */
import { fork } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { now } from "../clock.ts";
import { BUNDLE, type Config } from "../config.ts";
import { minuteOf, nextTicks } from "../schedules/ticks.ts";
import { CUT_SHORT, loadReport, type Report, saveReport } from "./report.ts";
import { isDiskLow } from "./room.ts";
import type { Outcome } from "./run.ts";
import { prepareState, STATE } from "./state.ts";

const WAKE_MS = 5000;
/** A tick that the agent was not there for still runs this much later. */
const CATCH_UP_SECONDS = 3600;
const TRIM_EVERY_SECONDS = 60;
/** For restic to remove its lock, once it is told to stop. */
const GRACE_MS = 10_000;

export class BackupScheduler {
  readonly #config: Config;
  readonly #stopping = new AbortController();
  #report: Report;
  #queue: Promise<unknown> = Promise.resolve();
  #jobs = 0;
  #trimmedAt = 0;

  constructor(config: Config) {
    prepareState();
    this.#config = config;
    this.#report = loadReport();
    const { runningSince, through = now() } = this.#report;
    this.#update({
      runningSince: undefined,
      through,
      ...(runningSince && { failure: CUT_SHORT, isRefusal: false }),
    });
    setInterval(() => this.#wake(), WAKE_MS);
  }

  get report(): Report {
    const isAnswered = this.#report.isRefusal && !existsSync(STATE.refused);
    return isAnswered ? { ...this.#report, failure: undefined } : this.#report;
  }

  #wake(): void {
    if (this.#jobs > 0) return;
    if (now() >= (this.#report.next ?? Infinity)) void this.backUp([], () => {}, true);
    else if (now() >= this.#trimmedAt + TRIM_EVERY_SECONDS && isDiskLow()) {
      this.#trimmedAt = now();
      void this.#inTurn(() => this.#work(["trim"], () => {}));
    }
  }

  backUp(flags: readonly string[], onLine: (line: string) => void, isTick = false): Promise<void> {
    if (this.#jobs > 0) onLine("Waiting for the run that is going.");
    return this.#inTurn(async () => {
      this.#update({ runningSince: now() });
      const {
        lastGood = this.#report.lastGood,
        failure,
        isRefusal,
        warnings,
      } = await this.#work(["back-up", ...flags], onLine);
      // A tick that a restart cuts short is run again.
      if (this.#stopping.signal.aborted) return;
      if (failure) console.log(`The backup failed. ${failure}`);
      this.#update({
        runningSince: undefined,
        lastGood,
        failure,
        isRefusal,
        warnings,
        ...(isTick && { through: now() }),
      });
    });
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#queue;
  }

  #inTurn<T>(job: () => Promise<T>): Promise<T> {
    this.#jobs++;
    const done = this.#queue.then(job).finally(() => this.#jobs--);
    this.#queue = done;
    return done;
  }

  /** In a process group of its own, so that its memory goes back and all its programs can be ended. */
  async #work(args: readonly string[], onLine: (line: string) => void): Promise<Outcome> {
    const timeout = AbortSignal.timeout(this.#config.timeoutMs);
    const signal = AbortSignal.any([timeout, this.#stopping.signal]);
    if (signal.aborted) return { warnings: [] };
    const worker = fork(BUNDLE, args, { detached: true, stdio: ["ignore", "pipe", "inherit", "ipc"] });
    let outcome: Outcome | undefined;
    worker.on("message", (message: Outcome) => {
      outcome = message;
    });
    createInterface(worker.stdout as NodeJS.ReadableStream).on("line", (line) => {
      console.log(line);
      onLine(line);
    });
    const killGroup = (name: NodeJS.Signals) => {
      try {
        process.kill(-Number(worker.pid), name);
      } catch {
        // The group has ended already.
      }
    };
    let grace: NodeJS.Timeout | undefined;
    const end = () => {
      worker.kill("SIGTERM");
      grace = setTimeout(() => killGroup("SIGKILL"), GRACE_MS);
    };
    signal.addEventListener("abort", end);
    await once(worker, "close");
    signal.removeEventListener("abort", end);
    clearTimeout(grace);
    killGroup("SIGKILL");
    if (timeout.aborted)
      return { warnings: [], ...outcome, failure: "It ran past backups.timeout, and was stopped." };
    return outcome ?? { warnings: [], failure: "It was killed, perhaps for lack of backups.memoryMb." };
  }

  #update(changes: Partial<Report>): void {
    const report = { ...this.#report, ...changes };
    const { started = report.since, ended = started } = report.lastGood ?? {};
    const after = Math.max(Math.min(report.through ?? Infinity, now()), now() - CATCH_UP_SECONDS);
    const [next] = nextTicks(this.#config.timetable, minuteOf(after * 1000), 1);
    this.#report = {
      ...report,
      due: ended + (ended - started) + this.#config.overdueAfterSeconds,
      next: next && next * 60,
    };
    saveReport(this.#report);
  }
}
