import { readFileSync } from "node:fs";

export const packageFile = (path: string) => new URL(path, import.meta.resolve("firsthop/package.json"));

/**
 * The text of a shell, awk or SQL file, by its path in this package. Lines that are only a comment are left out, so that
 * rewording one restarts no container.
 */
export function readScript(path: string): string {
  const comment = path.endsWith(".sql") ? /^\s*--( |$)/ : /^\s*#/;
  return readFileSync(packageFile(path), "utf8")
    .split(/\r?\n/)
    .filter((line) => line !== "" && !comment.test(line))
    .join("\n");
}
