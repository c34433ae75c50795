import { copyFileSync, statSync } from "node:fs";

/** Far longer than a live Terraform leaves the file empty. */
const REWRITE_MS = 1000;

/**
 * Terraform empties a local state file before it writes it, so a kill at that moment loses the state. Its
 * backup is the state from before that deploy, which the next one can complete. Says whether it was needed.
 */
export function restoreEmptiedState(path: string): boolean {
  const stat = (file: string) => statSync(file, { throwIfNoEntry: false });
  const seen = stat(path);
  if (seen?.size !== 0 || !stat(`${path}.backup`)?.size) return false;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, REWRITE_MS);
  const now = stat(path);
  if (now?.size !== 0 || now.mtimeMs !== seen.mtimeMs) return false;
  copyFileSync(`${path}.backup`, path);
  return true;
}
