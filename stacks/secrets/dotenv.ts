import { parse } from "dotenv";

const QUOTED = /^(["'`])((?:\\\1|(?!\1)[\s\S])*)\1[^\S\n]*(?:#.*)?(?=\n|$)/;
const ASSIGNMENT = /^[^\S\n]*(?:export[^\S\n]+)?([\w.-]+)[^\S\n]*(?:=|: )[^\S\n]*/;
const DRIVE = /(^|[=;/])[a-z]:\\/i;
const QUOTES = { "'": "single quotes", "`": "backticks", '"': "double quotes" };

export interface DotenvReading {
  readonly values: Readonly<Record<string, string>>;
  /** Each names a line and a fix, and never a value. */
  readonly faults: readonly string[];
}

export function readDotenv(bytes: Buffer): DotenvReading {
  const text = decode(bytes).replace(/\r\n?/g, "\n");
  const garbled = text.split("\n").findIndex((line) => /[\0\uFFFD]/.test(line));
  const unreadable = `Line ${garbled + 1} is not UTF-8 or UTF-16 text. Save the file as UTF-8, and type again any line that then looks wrong.`;
  return { values: parse(text), faults: garbled < 0 ? [...ambiguities(text)] : [unreadable] };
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
    const quoted = name ? QUOTED.exec(after) : null;
    const value = quoted?.[0] ?? (after.split("\n", 1)[0] as string);

    if (name) {
      const fault = quoted ? quotedFault(name, quoted) : unquotedFault(name, assignment, value);
      if (fault) yield `Line ${line}: ${fault}`;
      else if (seen.has(name) && seen.get(name) !== value)
        yield `Line ${line} gives ${name} a second value. Keep one.`;
      seen.set(name, value);
    } else if (!/^\s*(#|$)/.test(value)) {
      yield `Line ${line} is not NAME=value. Write it so, or start it with # if it is a comment. If it continues a value, put that whole value in quotes that it lacks: single quotes, or else backticks.`;
    }
    line += value.split("\n").length;
    rest = after.slice(value.length + 1);
  }
}

function unquotedFault(name: string, assignment: string, written: string): string | undefined {
  const value = written.trim();
  if (/^["'`“”‘’]/.test(value)) {
    const inner = value.slice(1).replace(/["'`“”‘’](\s+#.*)?$/, "");
    return `the quotes around ${name} do not close at its end, or are curly. If they are no part of the value, drop them and ${howToWrite(name, inner)}. If they are, ${howToWrite(name, value)}.`;
  }
  if (!/^[^#]*[^#\s]#/.test(assignment + value)) return undefined;
  return `${name} has a # that would start a comment. If it is one, put a space before the #. If it is part of the value, ${howToWrite(name, value)}.`;
}

function quotedFault(name: string, [, quote = "", body = ""]: RegExpExecArray): string | undefined {
  if (body.includes(`\\${quote}`)) {
    const unescaped = body.replaceAll(`\\${quote}`, quote);
    return `tools disagree on the escaped quote in ${name}. Write each character as the app should get it, with no escapes, and ${howToWrite(name, unescaped)}.`;
  }
  if (body.endsWith("\\"))
    return `the backslash that ends ${name} may escape its quote. To keep the backslash, ${howToWrite(name, body)}.`;
  if (quote === '"' && mayBePath(body))
    return `between double quotes, a \\n or \\r in ${name} would become a line break. If one is meant, type a real one. To keep the backslashes, ${howToWrite(name, body)}.`;
  return undefined;
}

/** A way to give this value that is neither refused nor changed. */
function howToWrite(name: string, value: string): string {
  const fits = (quote: string) =>
    !value.includes(quote) && !value.endsWith("\\") && !(quote === '"' && /\\[nr]/.test(value));
  const [, kind] = Object.entries(QUOTES).find(([quote]) => fits(quote)) ?? [];
  if (kind) return `put the value in ${kind}`;
  if (!/^["'`“”‘’\s]|[#\n]|\s$/.test(value)) return "write the value with no quotes around it";
  return `remove the line and set the variable TF_VAR_${name}, as no quotes can hold the value`;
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
