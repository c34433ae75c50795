/** Runs restic and the stores' own programs. Each comes from another image, with its libraries and their loader. */
import { type SpawnOptionsWithoutStdio, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { text } from "node:stream/consumers";
import { PATHS } from "./config.ts";

/** A program that is not in the agent's volume is taken from PATH, as on an operator's machine. */
export function start(program: string, args: readonly string[], options: SpawnOptionsWithoutStdio = {}) {
  const folder = `${PATHS.programs}/${program}`;
  const loader = existsSync(`${folder}/loader`) ? [`${folder}/loader`, "--library-path", folder] : [];
  const [command = program, ...words] = existsSync(folder) ? [...loader, `${folder}/${program}`] : [];
  const child = spawn(command, [...words, ...args], options);
  // A program that ends early says why in its exit code.
  child.stdin.on("error", () => {});
  const exited = new Promise<number>((resolve, reject) => {
    child.on("error", (error) => error.name === "AbortError" || reject(error));
    child.on("close", (code) => resolve(code ?? KILLED));
  });
  // Whoever reads its output awaits this later.
  exited.catch(() => {});
  return { child, exited };
}

/** The exit code that a shell gives a program that was killed. */
export const KILLED = 137;

/** A program's output, which ends with an error if the program fails. */
export async function* outputOf(
  program: string,
  args: readonly string[],
  { input = "", ...options }: SpawnOptionsWithoutStdio & { input?: string } = {},
): AsyncGenerator<Buffer> {
  const { child, exited } = start(program, args, options);
  const complaint = text(child.stderr);
  child.stdin.end(input);
  try {
    yield* child.stdout;
    const code = await exited;
    options.signal?.throwIfAborted();
    if (code !== 0)
      throw new Error((await complaint).trim().slice(-600) || `${program} exited with ${code}.`);
  } finally {
    child.kill();
  }
}
