/** Which development packages the image must keep. */
import { type App, textOf } from "./app.ts";

/** The package that brings a program of another name. */
const PACKAGE_OF: Record<string, string> = {
  dotenv: "dotenv-cli",
  dotenvx: "@dotenvx/dotenvx",
  nest: "@nestjs/cli",
};

/** The development packages that these command lines run, or that these files import. */
export function toolsFor(
  { devPackages }: App,
  lines: readonly (string | undefined)[],
  files: readonly (string | undefined)[],
): string[] {
  const programs = lines
    .flatMap((line) => line?.split(/[\s=]+/) ?? [])
    .map((word) => PACKAGE_OF[word] ?? word);
  const imports = files.flatMap((file) =>
    [...textOf(file).matchAll(/(?:from|import|require)\s*\(?["']((?:@[\w.-]+\/)?[\w.-]+)/g)].map(
      ([, name]) => name,
    ),
  );
  const compiler = files.includes("next.config.ts") ? ["typescript"] : [];
  const wanted = new Set([...programs, ...imports, ...compiler]);
  return [...devPackages].filter((name) => wanted.has(name));
}
