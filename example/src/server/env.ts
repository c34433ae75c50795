import { readFileSync } from "node:fs";

/** Reads NAME, or the file that NAME_FILE points to. */
function optionalEnv(name: string): string | undefined {
  const file = process.env[`${name}_FILE`];
  return file ? readFileSync(file, "utf8").trimEnd() : process.env[name] || undefined;
}

export function requiredEnv(name: string): string {
  const value = optionalEnv(name);
  if (!value)
    throw new Error(`${name} is not set. A firsthop stack generates it; elsewhere, set it yourself.`);
  return value;
}
