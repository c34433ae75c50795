/** How a machine with only Node installs a project's packages: in the image's build, and in CI. */
import type { PackageManager } from "../../project/package-manager.ts";

export interface Installer {
  /** The npm package that brings the package manager. */
  readonly program?: string;
  readonly variables: readonly string[];
  readonly cache: string;
  /** Patterns of the lockfile and the settings that it reads. */
  readonly files: readonly string[];
  /** Exactly what the lockfile says, or nothing. */
  readonly frozen: string;
  /** The lockfile's versions, for a package.json that has lost some of its packages. */
  readonly all: string;
  /** The same, without the development packages. */
  readonly production: string;
}

const CACHE = "/root/.cache";

export function installerOf({ name, version, lockfile, isWorkspace }: PackageManager): Installer {
  if (name === "npm") {
    // "npm ci" notices a package that was removed, or moved among the dependencies, only in the root's package.json.
    const locked = isWorkspace ? "npm prune --package-lock-only && npm ci" : "npm ci";
    const install = lockfile ? locked : "npm install";
    return {
      variables: [],
      cache: "/root/.npm",
      files: ["package-lock.json", "npm-shrinkwrap.json"],
      frozen: "npm ci",
      all: `${install} --include=dev`,
      production: `${install} --omit=dev`,
    };
  }
  const frozen = `${name} install --frozen-lockfile`;
  if (name === "pnpm") {
    const all = `pnpm install --no-frozen-lockfile --store-dir ${CACHE}/pnpm-store`;
    return {
      program: `pnpm@${version ?? "12.30.1"}`,
      // Since version 11, pnpm would install again before it runs a script.
      variables: ["pnpm_config_verify_deps_before_run=false"],
      cache: CACHE,
      files: ["**/pnpm-{lock,workspace}.yaml", ".pnpmfile.*", "patches"],
      frozen,
      all,
      production: `${all} --prod`,
    };
  }
  if (name === "bun") {
    return {
      program: `bun@${version ?? "1.5.0"}`,
      variables: [`BUN_INSTALL_CACHE_DIR=${CACHE}/bun`],
      cache: CACHE,
      files: ["bun.lock*", "bunfig.toml"],
      frozen,
      all: "bun install",
      production: "bun install --omit=dev",
    };
  }
  if (version?.startsWith("1.")) {
    return {
      program: `yarn@${version}`,
      variables: [`YARN_CACHE_FOLDER=${CACHE}/yarn`],
      cache: CACHE,
      files: ["yarn.lock", ".yarnrc", ".yarn/releases"],
      frozen,
      all: "yarn install",
      production: "yarn install --production",
    };
  }
  return {
    program: `@yarnpkg/cli-dist@${version ?? "4.19.0"}`,
    variables: [
      "YARN_NODE_LINKER=node-modules",
      "YARN_ENABLE_TELEMETRY=0",
      `YARN_GLOBAL_FOLDER=${CACHE}/yarn`,
    ],
    cache: CACHE,
    files: ["yarn.lock", ".yarnrc.yml", ".yarn/{cache,patches,plugins,releases}"],
    frozen: "yarn install --immutable",
    all: "yarn install --no-immutable",
    production: "yarn workspaces focus --all --production",
  };
}
