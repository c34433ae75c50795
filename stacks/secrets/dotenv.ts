import { parse } from "dotenv";

const QUOTED = /^(["'`])((?:\\\1|(?!\1)[\s\S])*)\1[ \t]*(?:#.*)?(?=\n|$)/;
const ASSIGNMENT = /^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*(?:=|: )[ \t]*/;
const DRIVE = /(^|[=;/])[a-z]:\\/i;

export interface DotenvReading {
  readonly values: Readonly<Record<string, string>>;
  /** Each names a line and a fix, and never a value. */
  readonly faults: readonly string[];
}

export function readDotenv(bytes: Buffer): DotenvReading {
  const text = decode(bytes).replace(/\r\n?/g, "\n");
  const faults = [...ambiguities(text)];
  if (/[\0\uFFFD]/.test(text)) faults.unshift("It is not UTF-8 or UTF-16 text. Save it as UTF-8.");
  return { values: parse(text), faults };
}

/** PowerShell writes UTF-16, and Notepad a byte order mark. TextDecoder drops the mark. */
function decode(bytes: Buffer): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.subarray(0, 2).toString("hex")];
  return new TextDecoder(encoding ?? "utf-8").decode(bytes);
}

/** Lines that dotenv would skip or cut short without a word. */
function* ambiguities(text: string): Generator<string> {
  const seen = new Map<string, string>();
  let rest = text;
  for (let line = 1; rest !== ""; ) {
    const [assignment = "", name] = ASSIGNMENT.exec(rest) ?? [];
    const after = rest.slice(assignment.length);
    const [quoted, quote, body = ""] = (name && QUOTED.exec(after)) || [];
    const value = quoted ?? (after.split("\n", 1)[0] as string);

    if (!name) {
      if (!/^\s*(#|$)/.test(value)) yield `Line ${line} is not NAME=value. Quote values that span lines.`;
    } else if (quoted === undefined && /^["'`“”‘’]/.test(value)) {
      yield `Line ${line}: the quotes around ${name} do not close, or are curly. Use a pair of straight quotes that the value lacks.`;
    } else if (quoted === undefined && /^[^#]*[^#\s]#/.test(assignment + value)) {
      yield `Line ${line}: ${name} has a # that would start a comment. Put the value in single quotes.`;
    } else if (body.endsWith("\\")) {
      yield `Line ${line}: the backslash that ends ${name} may escape its quote. Drop the backslash, or the quotes.`;
    } else if (quoted?.includes(`\\${quote}`)) {
      yield `Line ${line}: tools disagree on the escaped quote in ${name}. Use a kind of quotes that the value lacks.`;
    } else if (quote === '"' && mayBePath(body)) {
      yield `Line ${line}: between double quotes, a \\n or \\r in ${name} would become a line break. Put the value in single quotes to keep its backslashes.`;
    } else if (seen.has(name) && seen.get(name) !== value) {
      yield `Line ${line} gives ${name} a second value. Keep one.`;
    }
    if (name) seen.set(name, value);
    line += value.split("\n").length;
    rest = after.slice(value.length + 1);
  }
}

/** `\n` and `\r\n` are meant as line breaks, as in a PEM key, unless a drive or another backslash is beside them. */
function mayBePath(body: string): boolean {
  return /\\[nr]/.test(body) && (DRIVE.test(body) || body.replace(/(\\r)?\\n/g, "").includes("\\"));
}

/** The values of these names, in whatever case they were written. */
export function pickSecrets(
  values: DotenvReading["values"],
  names: readonly string[],
): Record<string, string | undefined> {
  const anyCase = new Map(Object.entries(values).map(([name, value]) => [name.toUpperCase(), value]));
  return Object.fromEntries(names.map((name) => [name, values[name] ?? anyCase.get(name.toUpperCase())]));
}
