/** The app's own code and its example .env file, which say what it needs as it runs. */
import { globSync, readFileSync, statSync } from "node:fs";
import { join, relative, sep } from "node:path";
import { readDotenv } from "../../../stacks/secrets/dotenv.ts";
import type { App } from "./app.ts";

export interface Sources {
  /** The text of each file by its path, with comment lines blanked. Tests and build output are left out. */
  readonly code: ReadonlyMap<string, string>;
  readonly exampleFile?: string;
  readonly example: Readonly<Record<string, string>>;
  /** The variables that the code reads, each with the text that it falls back on, or "". */
  readonly read: Readonly<Record<string, string>>;
}

const NOT_SOURCE =
  /^(node_modules|dist|build|out|coverage|public|generated|stacks|cdktf\.out|tests?|e2e|__\w+__)$|\.(test|spec|d)\.\w+$|^(playwright|vitest|jest|cypress)\./;
const EXAMPLES = ["", ".local", ".production", ".development"].flatMap((stage) =>
  ["example", "sample", "template", "dist", "defaults"].flatMap((word) => [
    `.env${stage}.${word}`,
    `env${stage}.${word}`,
    ...(stage ? [`.env.${word}${stage}`] : [`${word}.env`, `.${word}.env`, `.env-${word}`, `.env_${word}`]),
  ]),
);
const READ =
  /(?<!meta\.)\benv(?:\.|\[["']|\(["'])([A-Z][A-Z0-9_]+)\b(?:["'][\])])?!?(?:\s*(?:\?\?|\|\|)\s*["'`]([^"'`$\n]*)["'`])?|\bmeta\.env\.([A-Z]+_(?!URL\b)[A-Z0-9_]+)/g;

export function readSources({ manager }: App): Sources {
  const files = globSync("**/*.{ts,tsx,mts,js,jsx,mjs,cjs,svelte,vue,astro,prisma}", {
    exclude: ({ name }) => NOT_SOURCE.test(name),
    withFileTypes: true,
  }).filter((entry) => entry.isFile() && !NOT_SOURCE.test(entry.name));
  const paths = files.map(({ parentPath, name }) => pathFromHere(join(parentPath, name))).sort();
  const code = new Map(
    paths.map((path) => [path, readFileSync(path, "utf8").replace(/^[ \t]*(\/\/|\/?\*).*/gm, "")]),
  );
  const read: Record<string, string> = {};
  for (const text of code.values()) {
    for (const [, name, fallback = "", bundled = ""] of text.matchAll(READ))
      read[name ?? bundled] ||= fallback;
  }
  // A workspace often has one file for all its packages.
  const exampleFile = [".", manager.root]
    .flatMap((folder) => EXAMPLES.map((name) => pathFromHere(join(folder, name))))
    .find((path) => statSync(path, { throwIfNoEntry: false })?.isFile());
  const example = exampleFile ? readDotenv(readFileSync(exampleFile)).values : {};
  return { code, exampleFile, example, read };
}

function pathFromHere(path: string): string {
  return relative(".", path).replaceAll(sep, "/");
}
