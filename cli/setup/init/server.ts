import { existsSync } from "node:fs";
import { PUBLIC_ENV } from "../../../stacks/resources/build-variables.ts";
import { type App, textOf } from "./app.ts";
import { type Auth, authOf } from "./auth.ts";
import { type Migration, migrationOf, startLine } from "./commands.ts";
import { type Database, databaseOf } from "./database.ts";
import { type Framework, frameworkOf } from "./frameworks.ts";
import { prerenderedPages } from "./prerendered.ts";
import { readSources } from "./sources.ts";
import { type Sqlite, sqliteOf } from "./sqlite.ts";
import { buildLoadsApp, REFUSE_STAND_INS } from "./stand-ins.ts";
import { sortVariables, type Variables } from "./variables.ts";
import { workspaceMigration } from "./workspace-migration.ts";

/** A Node app that serves requests, and all that its files say about running it. */
export interface Server {
  readonly framework: Framework;
  readonly auth?: Auth;
  readonly start?: string;
  readonly database: Database;
  readonly sqlite?: Sqlite;
  readonly migration?: Migration;
  readonly variables: Variables;
  /** Whether its build may run its code, which then looks for its variables. */
  readonly loadsInBuild: boolean;
  /** The pages that must be told to render on request. */
  readonly prerendered: readonly string[];
}

/** `hasImage` says that the image is built elsewhere. */
export function serverOf(app: App, hasImage: boolean): Server | undefined {
  const framework = frameworkOf(app);
  if (!framework) return undefined;
  const auth = authOf(app);
  const sources = readSources(app);
  const database = databaseOf(app, sources);
  const isOurImage = !hasImage && (!existsSync("Dockerfile") || textOf("Dockerfile").includes(PUBLIC_ENV));
  // A standalone Next.js server changes to its own folder.
  const runsInAppFolder = isOurImage && framework.bundle !== ".next/standalone";
  const sqlite = database === "sqlite" ? sqliteOf(app, sources, runsInAppFolder) : undefined;
  const urls = Object.fromEntries((framework.urlNames ?? []).map((name) => [name, { from: "url" as const }]));
  const variables = sortVariables(app, sources, database, { ...urls, ...sqlite?.env });
  const loadsInBuild = buildLoadsApp(app, framework);
  const secrets = variables.secrets.map(({ name }) => name);
  return {
    framework: loadsInBuild
      ? { ...framework, afterBuild: [...(framework.afterBuild ?? []), REFUSE_STAND_INS] }
      : framework,
    auth,
    start: startLine(app, framework),
    database,
    sqlite,
    migration: migrationOf(app, auth, database) ?? workspaceMigration(app),
    variables,
    loadsInBuild,
    prerendered: framework.wiring === "next" ? prerenderedPages(sources, secrets) : [],
  };
}
