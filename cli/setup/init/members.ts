/** Reads the packages of a workspace. */
import { globSync } from "node:fs";
import { basename, dirname, join, sep } from "node:path";
import { readJson } from "../../project/app.ts";
import type { PackageManager } from "../../project/package-manager.ts";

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
export function membersOf({ root, isWorkspace }: PackageManager): Member[] {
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
