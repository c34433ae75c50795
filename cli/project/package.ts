/** This package, wherever it is installed. */
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";

const manifestPath = fileURLToPath(import.meta.resolve("firsthop/package.json"));
const manifest: { version: string; devDependencies: Record<string, string> } = JSON.parse(
  readFileSync(manifestPath, "utf8"),
);

export const PACKAGE_ROOT = dirname(manifestPath);
export const VERSION = manifest.version;

/** Deploying needs these, and an app that only imports the limiter must not get them. Tested versions. */
export const DEPLOY_PACKAGES = ["cdktf", "@cdktf/provider-docker", "constructs", "dockerode"];

export function withVersions(names: readonly string[]): string[] {
  return names.map((name) => `${name}@${manifest.devDependencies[name]}`);
}
