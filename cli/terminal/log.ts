/** Progress from code that commands and a deploy's steps share. Steps run side by side, each with a logger of its own. */
import { AsyncLocalStorage } from "node:async_hooks";

/** `detail` is shown only with --verbose. `stage` ends the stage that a step is in, and begins another. */
export type LogLevel = "info" | "detail" | "stage";
export type Logger = (level: LogLevel, text: string) => void;

const LAST_LINES = 3;
const current = new AsyncLocalStorage<Logger>();

export function withLogger<T>(logger: Logger, work: () => T): T {
  return current.run(logger, work);
}

/** Outside `withLogger` it goes to stderr. */
export function log(text: string, level: LogLevel = "info"): void {
  const logger = current.getStore();
  if (logger) logger(level, text);
  else if (level === "info") console.error(text);
}

/** A program's output, of which only the end is worth a place among a deploy's few lines. */
export function logLastLines(output: string): void {
  const lines = output.split("\n").filter((line) => line.trim());
  for (const [index, line] of lines.entries())
    log(line, index < lines.length - LAST_LINES ? "detail" : "info");
}
