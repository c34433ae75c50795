/** The commands that the app's image must be able to run. */
import { isAtLeast } from "../../../traefik/version.ts";
import { dangerIn } from "../../migrations/destructive.ts";
import { type App, firstFile, packageVersion, sourceFiles } from "./app.ts";
import type { Auth } from "./auth.ts";
import { type Database, drizzleConfig, prismaSchema } from "./database.ts";
import type { Framework } from "./frameworks.ts";

export interface Migration {
  readonly tool: "drizzle" | "prisma" | "auth" | "script";
  readonly line: string;
  /** The file that the tool loads. */
  readonly config?: string;
}

const MIGRATION_SCRIPTS = ["db:migrate:deploy", "migrate:deploy", "db:migrate", "migrate"];
/** A release applies the migrations that were reviewed, and writes none. */
const GENERATES = /\b(drizzle-kit|prisma) +generate\b|\bdb:generate\b/;

/** A server's own source is not judged: there is no other to run. */
export const dangerInStart = (line: string) => dangerIn(line, /\.sh$/);

/** Where no command is safe, the image gets one that fails. */
export const NO_START = "false";

export function startLine(app: App, framework: Framework): string | undefined {
  const line = framework.start ?? app.scripts.start;
  if (!line) return app.main && `node ${app.main}`;
  return without(app, line, (command) => dangerInStart(command) !== undefined) || NO_START;
}

/** Prisma 8 has other commands, and a team that uses it names its own in a script. */
export function hasClassicPrisma(app: App): boolean {
  return app.packages.has("prisma") && !isAtLeast(packageVersion(app, "prisma"), [8]);
}

/** The app's own migration script, as it is written. */
export function migrationScript({ scripts }: App): { name: string; line: string } | undefined {
  const found = MIGRATION_SCRIPTS.flatMap((name) => (scripts[name] ? [{ name, line: scripts[name] }] : []));
  return found.find(({ line }) => !dangerIn(line)) ?? found[0];
}

export function migrationOf(app: App, auth: Auth | undefined, database: Database): Migration | undefined {
  const { packages } = app;
  const written = migrationScript(app)?.line;
  const safe =
    written && without(app, written, (command) => GENERATES.test(command) || dangerIn(command) !== undefined);
  // What is left of a script may only have prepared for the command that was taken out.
  const own = safe && (safe === written || /migrat/.test(safe)) ? safe : undefined;
  if (packages.has("drizzle-kit")) {
    return { tool: "drizzle", line: own ?? "drizzle-kit migrate", config: drizzleConfig() };
  }
  if (hasClassicPrisma(app)) {
    // Prisma has no migrations for MongoDB.
    if (/provider\s*=\s*"mongodb"/.test(prismaSchema())) return undefined;
    return {
      tool: "prisma",
      line: own ?? "prisma migrate deploy",
      config: firstFile(...sourceFiles("prisma.config")),
    };
  }
  if (own) return { tool: "script", line: own };
  if (auth?.takesPlugin && (packages.has("pg") || database === "sqlite") && !packages.has("prisma"))
    return { tool: "auth", line: `auth migrate --yes --config ${auth.file}` };
  return undefined;
}

/** The line without its unfit commands, also those in the scripts that it runs. Empty if nothing is left. */
function without(
  app: App,
  line: string,
  isUnfit: (command: string) => boolean,
  above: readonly string[] = [],
): string {
  if (!isUnfit(line)) return line;
  // Only a plain sequence can be taken apart.
  if (/["'`(][^"'`)]*(&&|;)/.test(line.replace(/(["'])[^"'&;]*\1/g, ""))) return "";
  return line
    .split(/\s*(?:&&|;)\s*/)
    .map((command) => {
      if (!isUnfit(command)) return command;
      const name = /^(?:npm|pnpm|yarn|bun)(?: run)? (\S+)$/.exec(command)?.[1] ?? "";
      return above.includes(name) ? "" : without(app, app.scripts[name] ?? "", isUnfit, [...above, name]);
    })
    .filter((command) => command)
    .join(" && ");
}

/** Without a shell or a package manager in between, the app is the one that gets the stop signal. */
export function wordsOf(script: string): string[] {
  // The image holds no .env: its variables are set already.
  const line = script.trim().replace(/--env-file\b(?!-)/g, "--env-file-if-exists");
  if (!/^[\w./=@:, -]+$/.test(line)) return ["sh", "-c", line];
  const words = line.split(/ +/);
  return words[0]?.includes("=") ? ["env", ...words] : words;
}
