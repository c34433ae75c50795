/**
 * Splits a plain dump where psql would. Each character of the text stands for one byte, so that any encoding passes
 * through unchanged.
 */

export interface Piece {
  /**
   * - `statement`: SQL, up to its semicolon. After a COPY come its `rows`, of which the last end with `\.`.
   * - `comment` and `command`: a line between statements that starts with `--`, or with psql's backslash.
   * - `unfinished`: the dump ends inside a statement or its rows.
   */
  readonly kind: "statement" | "rows" | "comment" | "command" | "unfinished";
  readonly text: string;
}

/** An identifier, as pg_dump writes it. */
export const NAME = String.raw`(?:"(?:[^"]|"")+"|[\w$\x80-\xff]+)`;

/** The server either takes rows after this statement or fails, so psql never reads those rows as commands. */
export const COPY = new RegExp(
  String.raw`^COPY ${NAME}(?:\.${NAME})? +(?:\(${NAME}(?:, ${NAME})*\) )?FROM stdin;$`,
);

export const readable = (text: string) => Buffer.from(text, "latin1").toString();
export const unquoted = (name: string) => readable(name.replace(/^"|"$/g, "").replaceAll('""', '"'));

const TOKEN = /--|\/\*|[eE]?'|["();]|\$(?:[A-Za-z_\x80-\xff][\w\x80-\xff]*)?\$|[\w\x80-\xff][\w$\x80-\xff]*/g;
const CLOSERS: Readonly<Record<string, string>> = { "'": "'", '"': '"', "/*": "*/", "e'": "e'" };

export async function* piecesOf(chunks: AsyncIterable<Buffer> | Iterable<Buffer>): AsyncGenerator<Piece> {
  const splitter = new Splitter();
  for await (const lines of linesOf(chunks)) yield* splitter.take(lines);
  if (splitter.isMidway) yield { kind: "unfinished", text: "" };
}

/** If the first line ends with CRLF, every line end was converted, inside strings too. Otherwise a CR is data. */
async function* linesOf(chunks: AsyncIterable<Buffer> | Iterable<Buffer>): AsyncGenerator<string[]> {
  let rest = "";
  let lineEnd: string | RegExp | undefined;
  for await (const chunk of chunks) {
    rest += chunk.toString("latin1");
    if (!chunk.includes("\n")) continue;
    if (!lineEnd) {
      rest = rest.replace(/^\xef\xbb\xbf/, "");
      lineEnd = /^[^\n]*\r\n/.test(rest) ? /\r?\n/ : "\n";
    }
    const lines = rest.split(lineEnd);
    rest = lines.pop() ?? "";
    yield lines;
  }
  if (rest) yield [rest];
}

class Splitter {
  #statement = "";
  /** What ends the string, name or comment that is open. */
  #closer: string | undefined;
  /** Open parentheses, and open BEGIN ATOMIC or CASE blocks. A semicolon in either ends nothing. */
  #parentheses = 0;
  #blocks = 0;
  #lastToken = "";
  #isCopying = false;

  get isMidway(): boolean {
    return this.#isCopying || this.#statement !== "";
  }

  *take(lines: readonly string[]): Generator<Piece> {
    let rows = "";
    for (const line of lines) {
      if (!this.#isCopying) {
        yield* this.#scan(line);
        continue;
      }
      // psql ends the rows at either, so nothing that it would run can hide among them.
      this.#isCopying = line !== "\\." && line !== "\\.\r";
      rows += `${line}\n`;
      if (this.#isCopying) continue;
      yield { kind: "rows", text: rows };
      rows = "";
    }
    if (rows) yield { kind: "rows", text: rows };
  }

  *#scan(whole: string): Generator<Piece> {
    let line = whole;
    while (!this.#isCopying) {
      if (this.#statement === "") {
        line = line.replace(/^[ \t\r]+/, "");
        if (line === "") return;
        if (line.startsWith("--")) return yield { kind: "comment", text: line };
        if (line.startsWith("\\")) return yield { kind: "command", text: line };
      }
      const end = this.#endIn(line);
      if (end === undefined) {
        this.#statement += `${line}\n`;
        return;
      }
      const text = this.#statement + line.slice(0, end);
      this.#statement = "";
      this.#isCopying = COPY.test(text);
      yield { kind: "statement", text };
      line = line.slice(end);
    }
  }

  /** The position after the semicolon that ends the statement, if that is in this line. */
  #endIn(line: string): number | undefined {
    for (let at = 0; ; ) {
      if (this.#closer) {
        const after = afterCloser(line, at, this.#closer);
        if (after === undefined) return undefined;
        at = after;
        this.#closer = undefined;
      }
      TOKEN.lastIndex = at;
      const found = TOKEN.exec(line)?.[0];
      if (found === undefined || found === "--") return undefined;
      at = TOKEN.lastIndex;
      const token = found.toLowerCase();
      if (token === ";" && this.#parentheses === 0 && this.#blocks === 0) return at;
      if (token.startsWith("$")) this.#closer = found;
      else if (Object.hasOwn(CLOSERS, token)) this.#closer = CLOSERS[token];
      else if (token === "(") this.#parentheses++;
      else if (token === ")") this.#parentheses--;
      else if (token === "atomic" && this.#lastToken === "begin") this.#blocks++;
      else if (token === "case" && this.#blocks > 0) this.#blocks++;
      else if (token === "end" && this.#blocks > 0) this.#blocks--;
      this.#lastToken = token;
    }
  }
}

/** A doubled quote needs no care outside E'…': it closes one string and opens the next. */
function afterCloser(line: string, from: number, closer: string): number | undefined {
  if (closer !== "e'") {
    const at = line.indexOf(closer, from);
    return at < 0 ? undefined : at + closer.length;
  }
  for (let at = from; at < line.length; at++) {
    if (line[at] === "\\" || line.startsWith("''", at)) at++;
    else if (line[at] === "'") return at + 1;
  }
  return undefined;
}
