/** Which development packages the image must keep. */
import { statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { type App, sourceFiles, textOf } from "./app.ts";
import { packagesWithProgram } from "./programs.ts";
import type { Command } from "./scripts.ts";
import { unquoted } from "./shell.ts";
import { homeOf, librariesOf, memberAt } from "./workspace.ts";

const IMPORT = /(?:\bfrom|\bimport|\brequire)\s*\(?["']([^"'\n]+)["']/g;

/** The development packages that these commands run or load, and that these files of the app's import. */
export function toolsFor(
  app: App,
  commands: readonly Command[],
  configs: readonly (string | undefined)[],
): string[] {
  const wanted = new Set<string>();
  const files = new Set(configs.flatMap((file) => (file ? [join(app.manager.root, app.folder, file)] : [])));
  for (const { folder, words } of commands) {
    const here = join(app.manager.root, folder);
    for (const word of words.flatMap((each) => unquoted(each).split(/[\s=]+/))) {
      for (const name of [packageIn(word), ...packagesWithProgram(app, folder, word)]) wanted.add(name);
      if (/\.[cm]?[jt]sx?$/.test(word)) files.add(join(here, word));
    }
    const stem = { "drizzle-kit": "drizzle.config", prisma: "prisma.config" }[words[0] ?? ""];
    for (const file of stem ? sourceFiles(stem) : []) files.add(join(here, file));
  }
  for (const file of files) {
    const source = isFile(file) ? textOf(file).replace(/^(import|export) type\b[^"']*["'].*/gm, "") : "";
    for (const [, path = ""] of source.matchAll(IMPORT)) {
      const imported = path.startsWith(".") && sourceAt(join(dirname(file), path));
      if (imported) files.add(imported);
      else wanted.add(packageIn(path));
    }
    if (source && basename(file) === "next.config.ts") wanted.add("typescript");
  }

  const folders = [homeOf(app), ...commands.map(({ folder }) => folder), "."];
  const members = [...folders.flatMap((folder) => memberAt(app, folder) ?? []), ...librariesOf(app)];
  // tsx and its kin stop if the file that tsconfig.json extends is missing.
  if ([...files].some((file) => /\.[cm]?tsx?$/.test(file) && isFile(file))) {
    for (const { folder } of members) {
      const bases = /"extends"\s*:\s*(\[[^\]]*|"[^"]*")/.exec(
        textOf(join(app.manager.root, folder, "tsconfig.json")),
      );
      for (const base of bases?.[1]?.match(/[^"\s,[]+/g) ?? []) wanted.add(packageIn(base));
    }
  }
  return [...new Set(members.flatMap(({ devPackages }) => devPackages))].filter((name) => wanted.has(name));
}

/** "dotenv" of "dotenv/config". */
function packageIn(path: string): string {
  return /^(@[^/]+\/)?[^/]*/.exec(path)?.[0] ?? path;
}

function sourceAt(path: string): string | undefined {
  const stem = path.replace(/\.[cm]?js$/, "");
  return [path, ...sourceFiles(stem), ...sourceFiles(join(path, "index"))].find(isFile);
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
