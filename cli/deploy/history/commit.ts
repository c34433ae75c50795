import { run } from "../../system/process.ts";

const TIMEOUT_MS = 5000;

/** Undefined with no git, no repository or no commit. */
export async function currentCommit(cwd: string): Promise<string | undefined> {
  const status = ["--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind"];
  const { code, stdout = "" } = await run("git", status, { cwd, timeout: TIMEOUT_MS }).catch(() => ({
    code: 1,
    stdout: "",
  }));
  const hash = /^# branch\.oid ([0-9a-f]{7})/m.exec(stdout)?.[1];
  if (code !== 0 || !hash) return undefined;
  return /^[^#\n]/m.test(stdout) ? `${hash}-dirty` : hash;
}
