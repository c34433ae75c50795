import { printable } from "../../terminal/text.ts";

const LONGEST_VALUE = 200;

/** One line of at most `most` characters. */
export function oneLine(text: string, most = LONGEST_VALUE): string {
  const line = printable(text).replace(/[\u2028\u2029]/g, " ");
  return line.length > most ? `${line.slice(0, most).toWellFormed()}…` : line;
}

/** Backticks that nothing in the text can close. */
export function fence(text: string, least: number): string {
  return "`".repeat(
    (text.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length + 1), least),
  );
}

/** Users' text as a code span: the one place where GitHub makes no link, mention or markup of it. */
export function code(text: string, most?: number): string {
  const line = oneLine(text, most) || '""';
  const padding = /^[` ]|[` ]$/.test(line) ? " " : "";
  return `${fence(line, 1)}${padding}${line}${padding}${fence(line, 1)}`;
}

/** As many lines as fit, and a count of the rest. */
export function fitting(lines: readonly string[], bytes: number, prefix = ""): string[] {
  let used = 0;
  const kept = lines.filter((line) => {
    used += Buffer.byteLength(line) + 1;
    return used <= bytes;
  });
  const left = lines.length - kept.length;
  return left === 0 ? kept : [...kept, `${prefix}… and ${left} more, which --json lists`];
}
