/** One run of a command that deploys: its output, its clock and its signals. Light, so that the synth starts early. */

import { enableCompileCache } from "node:module";
import { masker } from "../../agent/mask.ts";
import { compileCacheOf, findRoot, runApp } from "../project/app.ts";
import type { Stack } from "../project/project.ts";
import { describeError, Failure, Unfinished } from "../terminal/failure.ts";
import { withLogger } from "../terminal/log.ts";
import { maskStrings } from "../terminal/mask.ts";
import { EXIT } from "../terminal/report.ts";
import { type DisplayOptions, display } from "./display.ts";
import { Interruption } from "./interruption.ts";
import { type Progress, secondsSince, startStage, type Tell } from "./progress.ts";

export interface ShipOptions extends DisplayOptions {
  readonly yes?: boolean;
}

const PLAN_STAGE = "Plan";

export class Session {
  readonly root = findRoot();
  readonly interruption = new Interruption();
  readonly options: ShipOptions;
  readonly #display: Tell;
  #mask = masker([]);
  #endPlanning?: (ok: boolean) => void;
  #started = 0;

  constructor(options: ShipOptions) {
    this.options = options;
    this.#display = display(options);
    this.#endPlanning = startStage(this.tell, PLAN_STAGE, 0);
  }

  readonly tell: Tell = (progress) => {
    const { event, ...rest } = progress;
    this.#display({ event, ...maskStrings(rest, this.#mask) } as Progress);
  };

  hide(secrets: readonly string[]): void {
    this.#mask = masker(secrets);
  }

  /** Runs the command, and reports how it ended. */
  async run(command: () => Promise<{ text: string; changed: boolean }>): Promise<void> {
    try {
      const result = await withLogger(
        (level, text) => this.tell({ event: "output", text, isRoutine: level !== "info" }),
        command,
      );
      this.tell({ event: "done", ...result, seconds: secondsSince(this.#started) });
    } catch (error) {
      this.#endPlanning?.(false);
      const serving = error instanceof Unfinished ? error.servingStatus : undefined;
      this.tell({ event: "failed", error: describeError(error), serving });
      process.exitCode = EXIT.failed;
    }
  }

  async synthesize(id: string, context?: object): Promise<Required<Stack>> {
    const running = runApp(this.root, context);
    enableCompileCache(compileCacheOf(this.root));
    const [{ lastSynthesized, stackOf }] = await this.interruption.unless(
      Promise.all([import("../project/project.ts"), running]),
    );
    return stackOf(lastSynthesized(this.root), id);
  }

  /** As cdktf would, before it deploys. */
  heed({ annotations }: Stack): void {
    const messages = (level: string) => annotations.filter((each) => each.level.endsWith(level));
    for (const { message } of messages("warn")) this.tell({ event: "warning", text: message });
    const errors = messages("error").map(({ message }) => message);
    if (errors.length > 0) throw new Failure(errors.join("\n"));
  }

  /** The first plan's stage began with the process. */
  async planning<T>(work: Promise<T>): Promise<T> {
    this.#endPlanning ??= startStage(this.tell, PLAN_STAGE);
    const result = await this.interruption.unless(work);
    this.#endPlanning(true);
    this.#endPlanning = undefined;
    return result;
  }

  /** The time that an answer takes is not the deploy's. */
  async offTheClock(work: Promise<void>): Promise<void> {
    const asked = performance.now();
    await work;
    this.#started += performance.now() - asked;
  }
}
