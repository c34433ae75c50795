/** How a machine with only Node installs a project's packages: in the image's build, and in CI. */
import type { PackageManager } from "../../project/package-manager.ts";

export interface Installer {
  /** The npm package that brings the package manager. */
  readonly program?: string;
  readonly variables: readonly string[];
  readonly cache: string;
  /** Exactly what the lockfile says, or nothing. */
  readonly frozen: string;
  /** The lockfile's versions, for a package.json that has lost some of its packages. */
  readonly all: string;
  readonly dropDevelopment: string;
}

const CACHE = "/root/.cache";

export function installerOf({ name, version, lockfile }: PackageManager): Installer {
  if (name === "npm") {
    const all = `npm ${lockfile ? "ci" : "install"} --include=dev`;
    return {
      variables: [],
      cache: "/root/.npm",
      frozen: "npm ci",
      all,
      dropDevelopment: "npm prune --omit=dev",
    };
  }
  const frozen = `${name} install --frozen-lockfile`;
  if (name === "pnpm") {
    const all = `pnpm install --no-frozen-lockfile --store-dir ${CACHE}/pnpm-store`;
    const program = `pnpm@${version ?? "12.30.1"}`;
    return {
      program,
      variables: [],
      cache: CACHE,
      frozen,
      all,
      dropDevelopment: `${all} --prod --config.modules-cache-max-age=0`,
    };
  }
  if (name === "bun") {
    return {
      program: `bun@${version ?? "1.5.0"}`,
      variables: [`BUN_INSTALL_CACHE_DIR=${CACHE}/bun`],
      cache: CACHE,
      frozen,
      all: "bun install",
      // Bun removes nothing that is installed.
      dropDevelopment: "rm -rf node_modules && bun install --omit=dev",
    };
  }
  if (version?.startsWith("1.")) {
    const variables = [`YARN_CACHE_FOLDER=${CACHE}/yarn`];
    const all = "yarn install";
    return {
      program: `yarn@${version}`,
      variables,
      cache: CACHE,
      frozen,
      all,
      dropDevelopment: `${all} --production`,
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
    frozen: "yarn install --immutable",
    all: "yarn install --no-immutable",
    dropDevelopment: "yarn workspaces focus --all --production",
  };
}
