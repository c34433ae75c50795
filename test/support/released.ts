/** Each release's source, from git history, for tests of what an upgrade keeps. */
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { must, REPO } from "./run.ts";

/** By the version that CHANGELOG.md gives it. The package.json of 0.2.0 says 0.1.0. */
const COMMITS = { "0.1.0": "60c3e8a", "0.2.0": "8e36120" };

/** Oldest first. */
export const RELEASED_VERSIONS = Object.keys(COMMITS);

/** Not under node_modules, where Node refuses to run TypeScript. */
const CACHE = join(REPO, ".firsthop/released");

/**
 * The folder that holds a release, compiled, with this checkout's packages linked in.
 *
 * @example
 * await project.use(released("0.2.0")).describe(environments).deploy("production");
 * await project.use(REPO).describe(environments).apply("production");
 */
export function released(version = "0.1.0") {
  const commit = COMMITS[version];
  if (!commit) throw new Error(`${version} is not a release. Use one of ${RELEASED_VERSIONS.join(", ")}.`);
  const folder = join(CACHE, commit);
  if (existsSync(folder)) return folder;

  const archive = spawnSync("git", ["archive", commit], { cwd: REPO, maxBuffer: 2 ** 28 });
  if (archive.status !== 0) {
    throw new Error(
      `The released commit ${commit} is not in this clone (${String(archive.error ?? archive.stderr).trim()}). Run "git fetch --unshallow", or check out with fetch-depth: 0.`,
    );
  }
  mkdirSync(CACHE, { recursive: true, mode: 0o700 });
  const draft = mkdtempSync(`${folder}-`);
  try {
    execFileSync("tar", ["-x", "-C", draft], { input: archive.stdout });
    symlinkSync(join(REPO, "node_modules"), join(draft, "node_modules"));
    execFileSync(join(REPO, "node_modules/.bin/tsc"), ["--noCheck"], { cwd: draft });
    renameSync(draft, folder);
  } catch (error) {
    // Another test file may have got there first.
    if (!existsSync(folder)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return folder;
}

/** The build context of the example of 0.1.0, bundled with that release's limiter. */
export async function releasedExample() {
  const cwd = released();
  const marker = join(cwd, "built");
  if (!existsSync(marker)) {
    // Vitest's own NODE_ENV would make a development bundle.
    await must("vite", ["build", "example"], { cwd, env: { NODE_ENV: "production" } });
    writeFileSync(marker, "");
  }
  return join(cwd, "example");
}
