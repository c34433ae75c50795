/** Finds the user's CDKTF app, and runs it. This loads little, so that the app runs while the rest of a command loads. */
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { claimAlone } from "../../stacks/checkout/claims.ts";
import { COMMAND_OUTPUT, PRIVATE_DIRECTORY, rememberOutput } from "../../stacks/secrets/files.ts";
import { run } from "../system/process.ts";
import { Failure } from "../terminal/failure.ts";

const outputs = new Map<string, string>();

/** This command's folder: the first that no running one has. Each is kept, with the providers in it. */
export function outputOf(root: string): string {
  const kept = outputs.get(root);
  if (kept) return kept;
  mkdirSync(join(root, PRIVATE_DIRECTORY), { recursive: true, mode: 0o700 });
  for (let number = 1; ; number++) {
    const folder = number === 1 ? COMMAND_OUTPUT : `${COMMAND_OUTPUT}-${number}`;
    if (!claimAlone(join(root, folder))) continue;
    outputs.set(root, folder);
    return folder;
  }
}

/** Loading modules is most of what a synth or a command takes. */
export function compileCacheOf(root: string): string {
  return join(root, COMMAND_OUTPUT, "cache");
}

export function findRoot(from = process.cwd()): string {
  for (let folder = resolve(from); ; folder = dirname(folder)) {
    if (existsSync(join(folder, "cdktf.json"))) return folder;
    if (folder === dirname(folder)) {
      throw new Failure(
        `There is no cdktf.json in ${from} or above. Run this in the project, or run "firsthop init".`,
      );
    }
  }
}

export async function runApp(root: string, moreContext: object = {}): Promise<void> {
  const { app, context = {} } = readJson<{ app?: string; context?: object }>(join(root, "cdktf.json"));
  if (!app) throw new Failure('cdktf.json has no "app". Name the command that synthesizes the stacks.');
  const output = outputOf(root);
  rememberOutput(output);
  mkdirSync(join(root, output), { recursive: true, mode: 0o700 });
  const { code, stdout, stderr } = await run(app, [], {
    cwd: root,
    shell: true,
    env: {
      NODE_COMPILE_CACHE: compileCacheOf(root),
      ...process.env,
      PATH: `${join(root, "node_modules/.bin")}${delimiter}${process.env.PATH}`,
      CDKTF_OUTDIR: output,
      CDKTF_CONTEXT_JSON: JSON.stringify({ ...context, ...moreContext }),
    },
  });
  if (code !== 0) throw new Failure(`"${app}" failed:\n${(stderr || stdout).trimEnd()}`);
}

export function readJson<T>(path: string): T {
  try {
    return JSON.parse(readFileSync(path, "utf8").replace(/^\uFEFF/, ""));
  } catch (error) {
    throw new Failure(`${path} cannot be read as JSON (${(error as Error).message}). Correct it.`);
  }
}
