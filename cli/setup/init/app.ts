import { existsSync, readFileSync } from "node:fs";
import { basename, join, relative, sep } from "node:path";
import { versionOf } from "../../../traefik/version.ts";
import { readJson } from "../../project/app.ts";
import { type PackageManager, packageManagerOf } from "../../project/package-manager.ts";
import { run } from "../../system/process.ts";
import { Failure } from "../../terminal/failure.ts";
import { type Member, membersOf } from "./members.ts";

/** What `init` learns about the app from its folder, which is the working directory. */
export interface App {
  /** Fit to start a container's name. */
  readonly name: string;
  /** Where it is in its workspace, such as "apps/web". Empty at the root. */
  readonly folder: string;
  /** Each package, with the versions that it may have. */
  readonly packages: ReadonlyMap<string, string>;
  readonly devPackages: ReadonlySet<string>;
  readonly scripts: Readonly<Record<string, string>>;
  readonly main?: string;
  readonly isModule: boolean;
  readonly leastNode: number;
  readonly manager: PackageManager;
  readonly members: readonly Member[];
}

type Manifest = { name?: string; main?: string; type?: string } & Partial<
  Record<"scripts" | "dependencies" | "devDependencies" | "engines", Record<string, string>>
>;

export async function readApp(): Promise<App> {
  const root = process.cwd();
  if (!existsSync("package.json")) {
    throw new Failure(
      `There is no package.json in ${root}. Run this in the app's folder, or run "npm init" first.`,
    );
  }
  const manifest = readJson<Manifest>(join(root, "package.json"));
  const manager = packageManagerOf(root);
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
    folder: relative(manager.root, root).replaceAll(sep, "/"),
    packages: new Map(Object.entries({ ...manifest.devDependencies, ...manifest.dependencies })),
    devPackages: new Set(Object.keys(manifest.devDependencies ?? {})),
    scripts: manifest.scripts ?? {},
    main: firstFile(manifest.main, "server.js", "index.js"),
    isModule: manifest.type === "module",
    leastNode: leastNodeIn(root) ?? leastNodeIn(manager.root) ?? 0,
    manager: { ...manager, version: manager.version ?? (await versionHere(manager)) },
    members: membersOf(manager),
  };
}

function leastNodeIn(folder: string): number | undefined {
  const [manifest, ...files] = ["package.json", ".nvmrc", ".node-version"].map((file) => join(folder, file));
  const declared = firstFile(manifest) && readJson<Manifest>(manifest as string).engines?.node;
  return Number(/\d+/.exec(declared || textOf(...files))?.[0]) || undefined;
}

/** A lockfile does not say which version wrote it, and versions differ in what they build and refuse. */
async function versionHere({ name, root }: PackageManager): Promise<string | undefined> {
  if (name === "npm") return undefined;
  if (name === "yarn" && textOf(join(root, "yarn.lock")).includes("# yarn lockfile v1")) return "1.22.22";
  const outcome = await run(name, ["--version"]).catch(() => undefined);
  return /^\d+\.\d+\.\d+$/m.exec(outcome?.stdout ?? "")?.[0];
}

export function firstFile(...paths: (string | undefined)[]): string | undefined {
  return paths.find((path) => path && existsSync(path));
}

/** Of the first of these files that is there. Empty if none is. */
export function textOf(...paths: (string | undefined)[]): string {
  const path = firstFile(...paths);
  return path ? readFileSync(path, "utf8") : "";
}

/** The names that a source file may have, without its extension. */
export function sourceFiles(stem: string): string[] {
  return ["ts", "mts", "js", "mjs", "cjs"].map((extension) => `${stem}.${extension}`);
}

/** The installed version, or else the least that package.json allows. Empty if neither says. */
export function packageVersion({ packages, manager }: App, name: string): readonly number[] {
  const file = `node_modules/${name}/package.json`;
  const installed = firstFile(file, join(manager.root, file));
  const text = installed ? readJson<{ version: string }>(installed).version : (packages.get(name) ?? "");
  return /\d+\.\d+/.test(text) ? versionOf(text) : [];
}
