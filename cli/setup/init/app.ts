import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { readJson } from "../../project/project.ts";
import { Failure } from "../../terminal/failure.ts";

export type PackageManager = "npm" | "pnpm" | "yarn" | "bun";

/** What `init` learns about the app from its folder. */
export interface App {
  /** Fit to start a container's name. */
  readonly name: string;
  readonly packages: ReadonlySet<string>;
  readonly scripts: Readonly<Record<string, string>>;
  readonly main?: string;
  readonly packageManager: PackageManager;
}

const LOCKFILES: Record<string, PackageManager> = {
  "pnpm-lock.yaml": "pnpm",
  "yarn.lock": "yarn",
  "bun.lock": "bun",
  "bun.lockb": "bun",
};

export function readApp(root: string): App {
  const path = join(root, "package.json");
  if (!existsSync(path)) {
    throw new Failure(
      `There is no package.json in ${root}. Run this in the app's folder, or run "npm init" first.`,
    );
  }
  const manifest = readJson<
    { name?: string; main?: string } & Partial<
      Record<"scripts" | "dependencies" | "devDependencies", Record<string, string>>
    >
  >(path);
  const words = basename(manifest.name ?? root)
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-");
  return {
    // Leaves room for "-production" within the 24 characters of a name.
    name:
      words
        .replace(/^[^a-z]+/, "")
        .slice(0, 13)
        .replace(/-$/, "") || "app",
    packages: new Set(Object.keys({ ...manifest.dependencies, ...manifest.devDependencies })),
    scripts: manifest.scripts ?? {},
    main: [manifest.main, "server.js", "index.js"].find((file) => file && existsSync(join(root, file))),
    packageManager: Object.entries(LOCKFILES).find(([file]) => existsSync(join(root, file)))?.[1] ?? "npm",
  };
}
