import { cpSync, existsSync, mkdtempSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { must, REPO } from "./run.ts";

/** What a clone of the working tree would hold, with this checkout's packages linked in. */
export async function copyOfCheckout() {
  const copy = mkdtempSync(join(tmpdir(), "firsthop-clone-"));
  const files = await must("git", ["ls-files", "--cached", "--others", "--exclude-standard"], { cwd: REPO });
  for (const file of files.split("\n").filter((path) => existsSync(join(REPO, path)))) {
    cpSync(join(REPO, file), join(copy, file), { preserveTimestamps: true });
  }
  symlinkSync(join(REPO, "node_modules"), join(copy, "node_modules"));
  return copy;
}
