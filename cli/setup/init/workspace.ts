/** The packages of the app's workspace. */
import { globSync } from "node:fs";
import { basename, dirname, join, posix, sep } from "node:path";
import { readJson } from "../../project/app.ts";
import type { App } from "./app.ts";

export interface Member {
  readonly name?: string;
  /** From the workspace's root, which itself is ".". */
  readonly folder: string;
  readonly scripts: Readonly<Record<string, string>>;
  readonly packages: ReadonlyMap<string, string>;
  readonly devPackages: readonly string[];
}

type Manifest = { name?: string } & Partial<
  Record<"scripts" | "dependencies" | "devDependencies", Record<string, string>>
>;

/** Nearest the root first. An app on its own is the only member. */
export function membersOf({ root, isWorkspace }: App["manager"]): Member[] {
  const files = globSync(isWorkspace ? "**/package.json" : "package.json", {
    cwd: root,
    exclude: (path) => basename(path) === "node_modules",
  });
  return files
    .sort((one, other) => one.length - other.length)
    .flatMap((file) => {
      try {
        const { name, scripts = {}, dependencies, devDependencies } = readJson<Manifest>(join(root, file));
        const folder = dirname(file).replaceAll(sep, "/");
        const packages = new Map(Object.entries({ ...devDependencies, ...dependencies }));
        return [{ name, folder, scripts, packages, devPackages: Object.keys(devDependencies ?? {}) }];
      } catch {
        // A template or a test's fixture need not be JSON.
        return [];
      }
    });
}

export function homeOf({ folder }: App): string {
  return folder || ".";
}

export function memberAt({ members }: App, folder: string): Member | undefined {
  return members.find((member) => member.folder === folder);
}

/** The members that the app uses, directly or through each other, nearest first. */
export function librariesOf(app: App): Member[] {
  const names = new Set(app.packages.keys());
  const found: Member[] = [];
  for (const name of names) {
    const member = app.members.find((each) => each.name === name && each.folder !== homeOf(app));
    if (!member) continue;
    found.push(member);
    for (const next of member.packages.keys()) names.add(next);
  }
  return found;
}

/** The path from one of the workspace's folders to another. */
export function pathBetween(from: string, to: string): string {
  return posix.relative(`/${from}`, `/${to}`) || ".";
}
