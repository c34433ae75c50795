/** Writes into a user's project, and loses nothing that is there. */
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

export interface Change {
  readonly path: string;
  readonly action: "created" | "extended" | "kept";
}

export function create(path: string, content: string, mode?: number): Change {
  mkdirSync(dirname(path), { recursive: true });
  try {
    writeFileSync(path, content, { flag: "wx", mode });
    return { path, action: "created" };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    return { path, action: "kept" };
  }
}

/** Adds the lines that the file lacks, with the line ends that it has. */
export function addLines(path: string, lines: readonly string[]): Change {
  if (!existsSync(path)) return create(path, `${lines.join("\n")}\n`);
  const text = readFileSync(path, "utf8");
  const bare = (line: string) => line.trim().replace(/^\/|\/$/g, "");
  const present = new Set(text.split(/\r?\n/).map(bare));
  const lacking = lines.filter((line) => !present.has(bare(line)));
  if (lacking.length === 0) return { path, action: "kept" };
  const end = text.includes("\r\n") ? "\r\n" : "\n";
  appendFileSync(path, `${text === "" || text.endsWith("\n") ? "" : end}${lacking.join(end)}${end}`);
  return { path, action: "extended" };
}

/** An array as a person would write it, in a Dockerfile or in TypeScript. */
export function listOf(words: readonly string[]): string {
  return `[${words.map((word) => JSON.stringify(word)).join(", ")}]`;
}
