/** How an app's SQLite databases get onto a volume. */
import { existsSync, readdirSync } from "node:fs";
import { posix } from "node:path";
import { containerPath } from "../../../stacks/description/values.ts";
import type { App } from "./app.ts";
import { DATABASE_NAME, SQLITE_PATH } from "./database.ts";
import type { Sources } from "./sources.ts";

export interface Sqlite {
  /** Where the volume is mounted. */
  readonly volume: string;
  /** The variables that lead there. */
  readonly env: Readonly<Record<string, string>>;
  /** The names of the databases' files. */
  readonly files: readonly string[];
  /** What to change where the code has a path that no volume can cover. */
  readonly steps: readonly string[];
}

/** A database's path that is written in the code, with no variable to replace it. */
interface FixedPath {
  readonly file: string;
  readonly line: number;
  readonly text: string;
  /** Whether it is only a part of the path, or is not taken from the working directory. */
  readonly isPartial: boolean;
}

const VOLUME = "/data";

/** `runsInAppFolder` says that the image is init's, and that the server's working directory is the app's folder. */
export function sqliteOf(app: App, sources: Sources, runsInAppFolder: boolean): Sqlite {
  const fixed = fixedPaths(sources);
  const folder = runsInAppFolder ? ownFolder(fixed) : undefined;
  const mounted = folder && containerPath.safeParse(posix.join("/app", app.folder, folder)).data;
  const volume = mounted || VOLUME;
  const scheme = ["@libsql/client", "prisma"].some((name) => app.packages.has(name)) ? "file:" : "";
  const paths = pathVariables(sources, `${scheme}app.db`);
  const steps = (mounted ? [] : fixed).map(({ file, line, text, isPartial }) => {
    const name = nameFor(text, paths);
    paths.set(name, text);
    const change = file.endsWith(".prisma")
      ? `replace "${text}" with env("${name}"), and put ${name}=${text} in your own .env`
      : isPartial
        ? `put "process.env.${name} ??" before the whole path that ends in "${text}"`
        : `replace "${text}" with process.env.${name} ?? "${text}"`;
    return `So that the database is on the volume, in ${file}:${line} ${change}`;
  });
  const moved = [...paths].map(([name, text]) => {
    const { scheme, path, query } = partsOf(text);
    return [name, `${scheme}${volume}/${posix.basename(path)}${query}`];
  });
  const texts = [...paths.values(), ...fixed.map(({ text }) => text)];
  return {
    volume,
    env: Object.fromEntries(moved),
    files: [...new Set(texts.map(fileOf))].filter((name) => /^[\w.-]+\.\w+$/.test(name)),
    steps:
      texts.length > 0
        ? steps
        : [`Make the app open its SQLite database in ${volume}, which is the volume. Nothing else is kept.`],
  };
}

function partsOf(text: string): { scheme: string; path: string; query: string } {
  const [, scheme = "", path = "", query = ""] = /^((?:file|sqlite):(?:\/\/)?)?([^?]*)(.*)/s.exec(text) ?? [];
  return { scheme, path, query };
}

const fileOf = (text: string) => posix.basename(partsOf(text).path);

/** Each with the path that it has on a laptop. */
function pathVariables({ example, read }: Sources, fallback: string): Map<string, string> {
  const names = Object.keys({ ...example, ...read }).filter((name) => !/TEST|SHADOW/.test(name));
  const shown = (name: string) => [example[name], read[name]].find((text) => text && SQLITE_PATH.test(text));
  const known = names.flatMap((name): [string, string][] => {
    const text = shown(name);
    return text ? [[name, text]] : [];
  });
  if (known.length > 0) return new Map(known);
  return new Map(names.filter((name) => DATABASE_NAME.test(name)).map((name) => [name, fallback]));
}

function fixedPaths({ code }: Sources): FixedPath[] {
  return [...code].flatMap(([file, source]) =>
    source.split("\n").flatMap((content, index, lines) => {
      // A fallback may be on the line after its variable.
      const before = /^\s*(\?\?|\|\||:)/.test(content) || /(\?\?|\|\|)\s*$/.test(lines[index - 1] ?? "");
      if (
        before ||
        /\benv[.[(]|read_?only\W+true|\b(import|from)\s+["']|require\(["'][^"']*\.db["']/i.test(content)
      )
        return [];
      const texts = [...content.matchAll(/(["'`])([\w./:?=&-]+)\1/g)].map(([, , text = ""]) => text);
      const isPartial = file.endsWith(".prisma") || /\b(join|resolve|URL)\(|\+/.test(content);
      return texts
        .filter((text) => SQLITE_PATH.test(text))
        .map((text) => ({ file, line: index + 1, text, isPartial }));
    }),
  );
}

/** The one folder that all the paths are in, if it holds nothing that a volume would freeze at its first version. */
function ownFolder(fixed: readonly FixedPath[]): string | undefined {
  const [folder, ...others] = new Set(
    fixed.map(({ text }) => posix.normalize(posix.dirname(partsOf(text).path))),
  );
  if (
    !folder ||
    others.length > 0 ||
    /^(\.$|\.\.|\/)/.test(folder) ||
    fixed.some(({ isPartial }) => isPartial)
  )
    return undefined;
  const isData = (name: string) =>
    name.startsWith(".git") || fixed.some(({ text }) => name.startsWith(fileOf(text)));
  return !existsSync(folder) || readdirSync(folder).every(isData) ? folder : undefined;
}

/** A variable that has this file in this form already, or else a new one. */
function nameFor(text: string, paths: ReadonlyMap<string, string>): string {
  const isSame = (other: string) =>
    fileOf(other) === fileOf(text) && partsOf(other).scheme === partsOf(text).scheme;
  const stem = partsOf(text).scheme ? "DATABASE_URL" : "DATABASE_PATH";
  return (
    [...paths].find(([, other]) => isSame(other))?.[0] ??
    (paths.has(stem) ? `${stem}_${paths.size + 1}` : stem)
  );
}
