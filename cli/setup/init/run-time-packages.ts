/** Which development packages the image must keep. */
import { statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { type App, sourceFiles, textOf } from "./app.ts";
import { packagesWithProgram } from "./programs.ts";
import type { Command } from "./scripts.ts";
import { homeOf, librariesOf, memberAt } from "./workspace.ts";

const IMPORT = /(?:\bfrom|\bimport|\brequire)\s*\(?["']([^"'\n]+)["']/g;

const RUNNER = /^(p?np[mx]|yarn|bunx?|turbo|nx|lerna|concurrently|run-[sp]|npm-run-all)$/;

export function runsScripts({ words }: Command): boolean {
  return words.some((word) => RUNNER.test(word));
}

/** These commands in bare words, and all that they may run from a shell file or through a runner of scripts. */
export function reachableFrom(app: App, commands: readonly Command[]): Command[] {
  const found = new Map<string, Command>();
  const add = (folder: string, text: string) =>
    found.set(`${folder} ${text}`, {
      folder,
      words: text.split(/[\s"'`();&|=]+|(?<=\b(?:npm|yarn|bun|pnpm)):/),
    });
  for (const { folder, words } of commands) add(folder, words.join(" "));
  const members = app.members.filter(
    (member) => [".", homeOf(app)].includes(member.folder) || librariesOf(app).includes(member),
  );
  for (const command of found.values()) {
    const { folder, words } = command;
    for (const file of words.map((word) => join(app.manager.root, folder, word)))
      if (file.endsWith(".sh") && isFile(file)) add(folder, textOf(file).replace(/^\s*#.*/gm, ""));
    for (const member of runsScripts(command) ? members : []) {
      for (const [name, line] of Object.entries(member.scripts))
        if (words.includes(name) || words.includes(name.replace(/^(pre|post)/, ""))) add(member.folder, line);
    }
  }
  return [...found.values()];
}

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
    for (const word of words) {
      for (const name of [packageIn(word), ...packagesWithProgram(app, folder, word)]) wanted.add(name);
      if (/\.[cm]?[jt]sx?$/.test(word)) files.add(join(here, word));
    }
    if (words.includes("drizzle-kit"))
      for (const file of sourceFiles("drizzle.config")) files.add(join(here, file));
    if (words.includes("prisma"))
      for (const file of sourceFiles("prisma.config")) files.add(join(here, file));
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
