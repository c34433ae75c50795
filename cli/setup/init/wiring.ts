/** The lines that put the limiter into an app. They are the files in templates/wiring, which the manual shows too. */
import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import { PACKAGE_ROOT } from "../../project/package.ts";
import { type App, firstFile, sourceFiles, textOf } from "./app.ts";
import { takesDynamicExport } from "./prerendered.ts";
import type { Server } from "./server.ts";

const TEMPLATES = join(PACKAGE_ROOT, "templates/wiring");

/** Where a plain server is likely to make its app, likeliest first. */
const ENTRIES = ["src", "."].flatMap((folder) =>
  ["app.ts", "server.ts", "index.ts", "main.ts"].map((name) => posix.join(folder, name)),
);

export interface Snippet {
  readonly path: string;
  readonly exists: boolean;
  /** Its first line is a comment that gives the path. */
  readonly text: string;
}

export function wiring(app: App, server: Server, healthPath: string): Snippet[] {
  const { framework, auth, database, migration, prerendered } = server;
  const template = (name: string) => {
    const file = firstFile(...[framework.wiring, "."].map((folder) => join(TEMPLATES, folder, name)));
    const [, path = "", code = ""] = /^\/\/ (\S+)\s+(.*)/s.exec(textOf(file)) ?? [];
    return { path: path.endsWith(".ts") ? placeOf(path, app, server) : path, code };
  };
  const made = auth?.takesPlugin ? { ...template("auth.ts"), path: auth.file } : template("limiter.ts");
  const mount = template("mount.ts");
  const specifier = JSON.stringify(specifierOf(mount.path, made.path, app, server));
  const code = mount.code
    .replace(/(?<=\{ limiter \} (?:from |= await import\())"[^"]*"/, () => specifier)
    // NestJS's module is imported in the same style.
    .replace('"./app.module"', app.isModule ? '"./app.module.js"' : "$&");
  const table = auth?.takesPlugin && migration?.tool;
  return [
    made,
    { ...mount, code },
    ...(healthPath === "/healthz" ? [template("health.ts")] : []),
    ...(table === "drizzle" && auth?.drizzleFile && database !== "other"
      ? [{ ...template(database === "sqlite" ? "drizzle-sqlite.ts" : "drizzle.ts"), path: auth.drizzleFile }]
      : []),
    ...(table === "prisma" ? [template("schema.prisma")] : []),
    ...(takesDynamicExport() ? prerendered.map((path) => ({ ...template("dynamic.ts"), path })) : []),
  ]
    .filter(({ code }) => code)
    .map(({ path, code }) => ({
      path,
      exists: existsSync(path),
      text: `// ${path}\n${/\.[cm]?js$/.test(path) ? withoutTypes(code) : code}`.trimEnd(),
    }));
}

/** The manual's apps are TypeScript, under src/. */
function placeOf(path: string, app: App, { framework, start }: Server): string {
  const hasSrc = framework.wiring === "next" ? !firstFile("app/", "pages/") : existsSync("src");
  const stem = stemOf(hasSrc ? path : path.replace(/^src\//, ""));
  const entries = path === "src/server.ts" ? ENTRIES.map(stemOf) : [];
  const started =
    entries.length > 0
      ? /[\w./-]+\.[cm]?[jt]s\b/.exec(app.scripts.build ? "" : (start ?? ""))?.[0]
      : undefined;
  const isTypeScript = existsSync("tsconfig.json") || /\.m?ts\b/.test(start ?? "");
  return (
    firstFile(...[...entries, stem].flatMap(sourceFiles), started) ?? `${stem}.${isTypeScript ? "ts" : "js"}`
  );
}

function stemOf(path: string): string {
  return path.replace(/\.ts$/, "");
}

function specifierOf(from: string, to: string, app: App, { framework, start }: Server): string {
  const path = posix.relative(posix.dirname(from), to).replace(/^(?!\.\.\/)/, "./");
  const isCompiled = /\.m?ts$/.test(to) && !/\.m?ts\b/.test(start ?? "");
  if (framework.isBundled || (isCompiled && !app.isModule)) return path.replace(/\.[jt]s$/, "");
  return isCompiled ? path.replace(/ts$/, "js") : path;
}

function withoutTypes(code: string): string {
  return code.replace(/^import type .*\n|, type \w+|: Limiter\b| as Error \| undefined/gm, "");
}
