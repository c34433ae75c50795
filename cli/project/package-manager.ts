/** Which program installs a project's packages, and from which folder. */

import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { readJson } from "./app.ts";

export type ManagerName = "npm" | "pnpm" | "yarn" | "bun";

export interface PackageManager {
  readonly name: ManagerName;
  /** As `packageManager` in package.json has it. */
  readonly version?: string;
  /** The root of the workspace, or the project's own folder. */
  readonly root: string;
  readonly isWorkspace: boolean;
  readonly lockfile?: string;
}

const LOCKFILES: Record<string, ManagerName> = {
  "pnpm-lock.yaml": "pnpm",
  "yarn.lock": "yarn",
  "bun.lock": "bun",
  "bun.lockb": "bun",
  "package-lock.json": "npm",
  "npm-shrinkwrap.json": "npm",
};

export function packageManagerOf(folder: string): PackageManager {
  const root = lockfilesIn(folder).length > 0 ? folder : (foldersUp(folder).find(isWorkspace) ?? folder);
  const [, declared, version] =
    /^(npm|pnpm|yarn|bun)@(\d[\w.-]*)/.exec(manifestIn(root).packageManager ?? "") ?? [];
  const lockfile = lockfilesIn(root).find((file) => !declared || LOCKFILES[file] === declared);
  const unlocked = existsSync(join(root, "pnpm-workspace.yaml")) ? "pnpm" : "npm";
  const name = (declared as ManagerName | undefined) ?? LOCKFILES[lockfile ?? ""] ?? unlocked;
  return { name, version, root, isWorkspace: isWorkspace(root), lockfile };
}

/** The command that adds packages to the project in `folder`. */
export function addCommand(
  { name, root, isWorkspace }: PackageManager,
  folder: string,
  words: readonly string[],
): [string, ...string[]] {
  const atRoot = name === "pnpm" && isWorkspace && root === folder ? ["--workspace-root"] : [];
  return [name, name === "npm" ? "install" : "add", ...atRoot, ...words];
}

/** What comes before the name of an installed program, to run it. */
export const EXEC: Record<ManagerName, string> = { npm: "npx", pnpm: "pnpm exec", yarn: "yarn", bun: "bunx" };

export function repositoryRoot(folder: string): string | undefined {
  return foldersUp(folder).find((each) => existsSync(join(each, ".git")));
}

/** From `folder` to the top of its git repository, or of the disk. */
function foldersUp(folder: string): string[] {
  const isTop = existsSync(join(folder, ".git")) || dirname(folder) === folder;
  return isTop ? [folder] : [folder, ...foldersUp(dirname(folder))];
}

function lockfilesIn(folder: string): string[] {
  return Object.keys(LOCKFILES).filter((file) => existsSync(join(folder, file)));
}

function isWorkspace(folder: string): boolean {
  const file = join(folder, "pnpm-workspace.yaml");
  // pnpm keeps its settings in that file, also for a single package.
  return (
    "workspaces" in manifestIn(folder) ||
    (existsSync(file) && /^\uFEFF?packages:/m.test(readFileSync(file, "utf8")))
  );
}

function manifestIn(folder: string): { packageManager?: string } {
  const file = join(folder, "package.json");
  return existsSync(file) ? readJson(file) : {};
}
