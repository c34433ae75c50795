/** The commands that the app's image must be able to run. */
import { isAtLeast } from "../../../traefik/version.ts";
import { type App, firstFile, packageVersion, sourceFiles, textOf } from "./app.ts";
import type { Auth } from "./auth.ts";
import type { Framework } from "./frameworks.ts";

export interface Migration {
  readonly tool: "drizzle" | "prisma" | "auth" | "script";
  readonly line: string;
  /** The file that the tool loads. */
  readonly config?: string;
}

export function startLine({ scripts, main }: App, framework: Framework): string | undefined {
  return framework.start ?? scripts.start ?? (main && `node ${main}`);
}

/** Prisma 8 has other commands, and a team that uses it names its own in a script. */
export function hasClassicPrisma(app: App): boolean {
  return app.packages.has("prisma") && !isAtLeast(packageVersion(app, "prisma"), [8]);
}

export function migrationOf(app: App, auth: Auth | undefined): Migration | undefined {
  const { packages, scripts } = app;
  // "prisma migrate dev" may reset the database.
  const own = [scripts["db:migrate"], scripts.migrate].find((line) => line && !/\bmigrate dev\b/.test(line));
  if (packages.has("drizzle-kit")) {
    const config = firstFile(...sourceFiles("drizzle.config"));
    if (/dialect\s*:\s*["'](?!postgresql)/.test(textOf(config))) return undefined;
    return { tool: "drizzle", line: own ?? "drizzle-kit migrate", config };
  }
  if (hasClassicPrisma(app)) {
    if (/provider\s*=\s*"(sqlite|mysql|mongodb|sqlserver)"/.test(textOf("prisma/schema.prisma")))
      return undefined;
    return {
      tool: "prisma",
      line: own ?? "prisma migrate deploy",
      config: firstFile(...sourceFiles("prisma.config")),
    };
  }
  if (own) return { tool: "script", line: own };
  if (auth?.takesPlugin && packages.has("pg") && !packages.has("prisma"))
    return { tool: "auth", line: `auth migrate --yes --config ${auth.file}` };
  return undefined;
}

/** Without a shell or a package manager in between, the app is the one that gets the stop signal. */
export function wordsOf(script: string): string[] {
  // The image holds no .env: its variables are set already.
  const line = script.trim().replace(/--env-file\b(?!-)/g, "--env-file-if-exists");
  if (!/^[\w./=@:, -]+$/.test(line)) return ["sh", "-c", line];
  const words = line.split(/ +/);
  return words[0]?.includes("=") ? ["env", ...words] : words;
}
