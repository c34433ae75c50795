import { size } from "../../agent/text.ts";

/** Counts bytes on stderr: in place on a terminal, and a line now and then in a log. */
export function progress(label: string, total?: number) {
  const { isTTY } = process.stderr;
  let bytes = 0;
  let shownAt = performance.now();
  const line = () => `${isTTY ? "\r\x1b[K" : ""}${label}: ${size(bytes)}${total ? ` of ${size(total)}` : ""}`;
  return {
    add(count: number): void {
      bytes += count;
      if (performance.now() - shownAt < (isTTY ? 200 : 5000)) return;
      shownAt = performance.now();
      process.stderr.write(isTTY ? line() : `${line()}\n`);
    },
    end: () => console.error(line()),
  };
}
