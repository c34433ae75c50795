/** Secrets and backups that git would commit, or that a build would copy into the image. */
import { readFileSync, statSync } from "node:fs";
import { basename, dirname, relative, resolve, sep } from "node:path";
import { FILES } from "../../../agent/backups/format.ts";
import { sentPaths } from "../../../stacks/checkout/build-context.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import type { Violation } from "../../../stacks/invariants/codes.ts";
import { isSecretVariable } from "../../../stacks/invariants/secrets.ts";
import { readDotenv } from "../../../stacks/secrets/dotenv.ts";
import { PRIVATE_DIRECTORY } from "../../../stacks/secrets/files.ts";
import { isVolumeFile } from "../../backups/manifest.ts";
import { run } from "../../system/process.ts";

const BACKUP_FILES = new Set<string>(Object.values(FILES));
const DOTENV = /^\.env($|\.)(?!.*(example|sample|template))/i;
/** A development database's password guards nothing. */
const LOCAL_URL = /@(localhost|127\.0\.0\.1)\b/;

/** Tracked, or not ignored. None, where there is no repository. */
export async function takenByGit(root: string): Promise<string[]> {
  const args = ["ls-files", "--cached", "--others", "--exclude-standard", "-z"];
  const outcome = await run("git", args, { cwd: root }).catch(() => undefined);
  return (outcome?.stdout.split("\0") ?? []).filter(Boolean).map((path) => resolve(root, path));
}

export function privateFiles(root: string, environment: Environment, inGit: readonly string[]): Violation[] {
  const build = environment.app?.build;
  const source = build && { ...build, context: resolve(root, build.context) };
  const takers = {
    "Git would take": inGit,
    "The image's build would be sent": source
      ? sentPaths(source).map((path) => resolve(source.context, path))
      : [],
  };
  const secretsFile = environment.secretsFile && resolve(root, environment.secretsFile);
  return Object.entries(takers).flatMap(([taker, files]) =>
    files.flatMap((file) => {
      const found = file === secretsFile ? { path: file, what: "the secretsFile" } : recognize(root, file);
      if (!found) return [];
      const resource = relative(root, found.path).replaceAll(sep, "/") || basename(file);
      return [{ code: "private-file" as const, resource, problem: `${taker} ${found.what}.` }];
    }),
  );
}

function recognize(root: string, file: string): { path: string; what: string } | undefined {
  const name = basename(file);
  const own = resolve(root, PRIVATE_DIRECTORY);
  if (file.startsWith(own + sep)) return { path: own, what: "the folder with local state and secrets" };
  if (BACKUP_FILES.has(name) || isVolumeFile(name)) return { path: dirname(file), what: "a backup" };
  if (!DOTENV.test(name) || !statSync(file, { throwIfNoEntry: false })?.isFile()) return undefined;
  const secrets = Object.entries(readDotenv(readFileSync(file)).values)
    .filter(([variable, value]) => isSecretVariable(variable, value) && !LOCAL_URL.test(value))
    .map(([variable]) => variable);
  return secrets.length > 0 ? { path: file, what: `a file that holds ${secrets.join(", ")}` } : undefined;
}
