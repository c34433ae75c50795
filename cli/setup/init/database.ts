/** Which database the app keeps its data in. */
import { globSync } from "node:fs";
import { type App, firstFile, sourceFiles, textOf } from "./app.ts";
import type { Sources } from "./sources.ts";

/** "other" runs elsewhere, such as MySQL or Turso. An app that shows no sign of any gets Postgres. */
export type Database = "postgres" | "sqlite" | "other";

export const DRIVERS: Readonly<Record<Database, readonly string[]>> = {
  postgres: ["pg", "postgres", "pg-promise", "slonik", "@vercel/postgres", "@neondatabase/serverless"],
  sqlite: ["better-sqlite3", "sqlite3", "sqlite", "@libsql/client", "libsql", "@tursodatabase/database"],
  other: ["mysql", "mysql2", "mariadb", "mongodb", "mongoose", "mssql", "@planetscale/database"],
};

/** The usual names for a database's address. */
export const DATABASE_NAME =
  /(^|_)(DATABASE|DB|SQLITE|LIBSQL|TURSO)_(URL|URI|PATH|FILE|FILE_?NAME|CONNECTION_(URL|STRING))$/;
export const SQLITE_PATH = /^(file:|sqlite:)(?!:memory:)\S+$|^[^\s:]*\w\.(db|sqlite3?|db3)$/;

export const drizzleConfig = () => firstFile(...sourceFiles("drizzle.config"), "drizzle.config.json");

export const prismaSchema = () =>
  globSync(["schema.prisma", "{,src/}prisma/**/*.prisma"])
    .map((file) => textOf(file))
    .join("\n");

export function databaseOf(app: App, sources: Sources): Database {
  const kind = declaredKind() ?? likelyKind(app, sources);
  return kind === "sqlite" && isOnTurso(sources) ? "other" : kind;
}

/** What Drizzle's or Prisma's own settings say. */
function declaredKind(): Database | undefined {
  const name =
    /^(?!\s*\/\/).*\bdialect["']?\s*:\s*["'](\w+)/m.exec(textOf(drizzleConfig()))?.[1] ??
    /^\s*datasource\s[^}]*?\bprovider\s*=\s*"(\w+)"/m.exec(prismaSchema())?.[1];
  if (!name) return undefined;
  if (/^(sqlite|turso)$/.test(name)) return "sqlite";
  return /^(postgres(ql)?|cockroachdb)$/.test(name) ? "postgres" : "other";
}

function likelyKind({ packages, devPackages }: App, { code, example }: Sources): Database {
  const imports = (name: string) =>
    [...code.values()].some((text) => text.includes(`"${name}"`) || text.includes(`'${name}'`));
  // A development package may be there only for tests, unless a bundler takes it in.
  const uses = (kind: Database) =>
    DRIVERS[kind].some((name) => packages.has(name) && (!devPackages.has(name) || imports(name)));
  const hasSqlite = uses("sqlite") || imports("node:sqlite");
  if (hasSqlite && SQLITE_PATH.test(example.DATABASE_URL ?? "")) return "sqlite";
  if (uses("postgres") || Object.values(example).some((value) => /^postgres(ql)?:/.test(value)))
    return "postgres";
  if (uses("other")) return "other";
  return hasSqlite ? "sqlite" : "postgres";
}

function isOnTurso({ example }: Sources): boolean {
  const addresses = Object.entries(example).filter(([name]) => DATABASE_NAME.test(name));
  return (
    !addresses.some(([, value]) => SQLITE_PATH.test(value)) &&
    addresses.some(([name, value]) => /^(libsql|https|wss):/.test(value) || name.includes("TURSO"))
  );
}
