import { Writable } from "node:stream";
import { demultiplexer } from "./exec.ts";

/** A program that never ends its line must not fill this one's memory. */
const LONGEST_LINE_BYTES = 1024 * 1024;
const DOCKER_FRAME_BYTES = 16 * 1024;
const NEWLINE = 10;

export interface LogLine {
  /** RFC 3339 with nine decimals, so that it sorts as text. */
  readonly time: string;
  readonly stream: "stdout" | "stderr";
  readonly text: string;
}

/** Takes Docker's framed log with timestamps. Docker cuts a long line into frames, each with a time of its own. */
export function logReader(onLine: (line: LogLine) => unknown): Writable {
  const sink = (stream: LogLine["stream"]) => {
    let started = Buffer.alloc(0);
    return new Writable({
      write(frame: Buffer, _encoding, done) {
        const space = frame.indexOf(" ");
        const line = Buffer.concat([started, frame.subarray(space + 1)]);
        const isCut = line.at(-1) !== NEWLINE && line.length - started.length >= DOCKER_FRAME_BYTES;
        started = isCut && line.length < LONGEST_LINE_BYTES ? line : Buffer.alloc(0);
        if (started.length > 0) return done();
        const text = line.toString().replace(/\r?\n$/, "");
        Promise.resolve(onLine({ time: frame.toString("latin1", 0, space), stream, text })).then(
          () => done(),
          done,
        );
      },
    });
  };
  return demultiplexer(sink("stdout"), sink("stderr"));
}

/** A time just after this one, as Docker's `since` takes it. */
export function justAfter(time: string): string {
  const nanoseconds = (/\.(\d+)/.exec(time)?.[1] ?? "").padEnd(9, "0");
  const next = BigInt(Math.floor(Date.parse(time) / 1000)) * 10n ** 9n + BigInt(nanoseconds) + 1n;
  return String(next).replace(/(\d{9})$/, ".$1");
}
