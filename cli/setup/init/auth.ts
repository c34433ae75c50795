/** How an app uses Better Auth. */
import { globSync } from "node:fs";
import { basename, sep } from "node:path";
import { isAtLeast } from "../../../traefik/version.ts";
import { type App, packageVersion, textOf } from "./app.ts";

export interface Auth {
  /** The file that calls `betterAuth`, or where it would be. */
  readonly file: string;
  /** The file that declares its tables for Drizzle. */
  readonly drizzleFile?: string;
  readonly version: readonly number[];
  readonly takesPlugin: boolean;
  /** For how long its cookie cache trusts a session, if that is on. */
  readonly cachedSeconds?: number;
}

const NOT_SOURCE = new Set(["node_modules", "dist", "build"]);

export function authOf(app: App): Auth | undefined {
  if (!app.packages.has("better-auth")) return undefined;
  const version = packageVersion(app, "better-auth");
  const sources = globSync("**/*.{ts,mts,js,mjs}", { exclude: (path) => NOT_SOURCE.has(basename(path)) })
    .map((path) => path.replaceAll(sep, "/"))
    .filter((path) => /auth|schema/i.test(path))
    .sort((one, other) => one.length - other.length);
  const holding = (pattern: RegExp) => sources.find((path) => pattern.test(textOf(path)));
  const file = holding(/\bbetterAuth\(/);
  return {
    file: file ?? "src/lib/auth.ts",
    drizzleFile: holding(/\bexport const session = \w*[tT]able\(/),
    version,
    takesPlugin: version.length === 0 || isAtLeast(version, [1, 7]),
    cachedSeconds: cachedSeconds(textOf(file)),
  };
}

function cachedSeconds(source: string): number | undefined {
  const options = /cookieCache\s*:\s*\{([^}]*)/.exec(source)?.[1];
  if (!options || /enabled\s*:\s*false/.test(options)) return undefined;
  const factors = /maxAge\s*:\s*(\d[\d\s*]*)/.exec(options)?.[1] ?? "300";
  return factors.split("*").reduce((product, factor) => product * Number(factor), 1);
}
