import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { stripVTControlCharacters } from "node:util";

export const REPO = fileURLToPath(new URL("../..", import.meta.url)).replace(/\/$/, "");

/** Starts a program. `done` resolves to `{ code, stdout, stderr, output }`; `output()` is what it has printed so far. */
export function start(program, args, { input = "", keepsInputOpen = false, env, ...options } = {}) {
  const child = spawn(program, args, { ...options, env: { ...process.env, ...env } });
  const seen = { stdout: "", stderr: "", output: "" };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      seen[stream] += text;
      seen.output += text;
    });
  }
  child.stdin.on("error", () => {});
  if (!keepsInputOpen) child.stdin.end(input);
  const output = () => stripVTControlCharacters(seen.output);
  const done = new Promise((resolve, reject) => {
    child.on("error", reject);
    child.on("close", (code) => resolve({ code, ...seen, output: output() }));
  });
  return { child, done, output };
}

export const run = (program, args, options) => start(program, args, options).done;

/** The output of a program that must succeed. */
export async function must(program, args, options) {
  const { code, stdout, output } = await run(program, args, options);
  if (code !== 0)
    throw new Error(`${program} ${args.join(" ")} exited with ${code}:\n${output.slice(-6000)}`);
  return stdout.trim();
}
