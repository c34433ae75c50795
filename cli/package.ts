/** This package, wherever it is installed. */
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const manifestPath = fileURLToPath(import.meta.resolve("firsthop/package.json"));
const manifest: { version: string; devDependencies: Record<string, string> } = JSON.parse(
  readFileSync(manifestPath, "utf8"),
);

export const PACKAGE_ROOT = dirname(manifestPath);
export const VERSION = manifest.version;

/**
 * Deploying needs these, and an app that only imports the limiter must not get them. Tested versions.
 * They are not peer ranges, because `npm ci --omit=dev` installs a development package that is an optional peer.
 */
export const DEPLOY_PACKAGES: Readonly<Record<string, string>> = Object.fromEntries(
  ["cdktf", "cdktf-cli", "@cdktf/provider-docker", "constructs", "dockerode"].map((name) => [
    name,
    manifest.devDependencies[name] as string,
  ]),
);

export function withVersions(names: readonly string[]): string[] {
  return names.map((name) => `${name}@${DEPLOY_PACKAGES[name]}`);
}

/** What a peer range would say: which installed ones are a breaking change away from the tested, and the fix. */
export function untestedPackages(root: string): string[] {
  const series = (version: string) => /(0\.)?\d+/.exec(version)?.[0];
  return Object.entries(DEPLOY_PACKAGES).flatMap(([name, tested]) => {
    const found = installed(root, name);
    // CDK Terrain, installed under CDKTF's name, has versions of its own.
    if (found?.name !== name || series(found.version) === series(tested)) return [];
    return `${name} is ${found.version}, and firsthop is made for ${series(tested)}.x. Install ${withVersions([name])}.`;
  });
}

export function installed(root: string, name: string): { name: string; version: string } | undefined {
  const folders = createRequire(join(root, "package.json")).resolve.paths(name) ?? [];
  const path = folders.map((folder) => join(folder, name, "package.json")).find(existsSync);
  return path ? JSON.parse(readFileSync(path, "utf8")) : undefined;
}
