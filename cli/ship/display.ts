/** A deploy's progress on a terminal, in a log, or as JSON. */
import { styleText } from "node:util";
import { printable } from "../terminal/text.ts";
import { type Progress, secondsSince, type Tell } from "./progress.ts";

export interface DisplayOptions {
  readonly json?: boolean;
  readonly verbose?: boolean;
}

const REDRAW_MS = 200;
/** A log cannot be redrawn, so it gets a line now and then while nothing else is said. */
const REMINDER_MS = 30_000;
const TITLE_WIDTH = 26;

export function display({ json, verbose }: DisplayOptions, out = process.stdout): Tell {
  // A closed terminal or pipe must not end a deploy halfway.
  for (const stream of [out, process.stderr]) stream.on("error", () => {});
  if (json) return (progress) => out.write(`${JSON.stringify(progress)}\n`);

  const isLive = out.isTTY && process.env.TERM !== "dumb";
  const running = new Map<string, number>();
  const underWay = () =>
    [...running].map(([stage, started]) => `${stage} (${Math.floor(secondsSince(started))} s)`).join(", ");
  const draw = () => {
    if (isLive) out.write(`\r\x1b[K${styleText("dim", `… ${underWay()}`.slice(0, (out.columns || 80) - 1))}`);
    else out.write(`… ${underWay()}\n`);
  };
  const timer = setInterval(() => running.size > 0 && draw(), isLive ? REDRAW_MS : REMINDER_MS).unref();

  return (progress) => {
    if (isLive && running.size > 0) out.write("\r\x1b[K");
    if (progress.event === "started") running.set(progress.stage, performance.now());
    if (progress.event === "ended") running.delete(progress.stage);
    const lines = linesOf(progress, verbose);
    if (lines.length > 0) {
      (progress.event === "failed" ? process.stderr : out).write(`${lines.join("\n")}\n`);
      timer.refresh();
    }
    if (isLive && running.size > 0) draw();
  };
}

function linesOf(progress: Progress, verbose = false): string[] {
  const lines = (text: string) => text.split("\n").map(printable);
  switch (progress.event) {
    case "started":
      return [];
    case "notice":
    case "terraform":
      return lines(progress.text);
    case "warning":
      return lines(`Warning: ${progress.text}`).map((line) => styleText("yellow", line));
    case "plan":
      return progress.summary.map((line, index) => (index === 0 ? styleText("bold", line) : line));
    case "output":
      return progress.isRoutine && !verbose ? [] : lines(progress.text).map((line) => `    ${line}`);
    case "ended": {
      const mark = progress.ok ? styleText("green", "✓") : styleText("red", "✗");
      return [`${mark} ${progress.stage.padEnd(TITLE_WIDTH)}${progress.seconds.toFixed(1).padStart(6)} s`];
    }
    case "done":
      return [styleText("bold", `${printable(progress.text)} (${progress.seconds.toFixed(1)} s)`)];
    case "failed":
      return [...lines(progress.error), ...(progress.serving ? ["", printable(progress.serving)] : [])];
  }
}
