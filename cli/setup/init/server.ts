import type { App } from "./app.ts";
import { type Auth, authOf } from "./auth.ts";
import { type Migration, migrationOf, startLine } from "./commands.ts";
import { type Framework, frameworkOf } from "./frameworks.ts";
import { readVariables, type Variables } from "./variables.ts";
import { workspaceMigration } from "./workspace-migration.ts";

/** A Node app that serves requests, and all that its files say about running it. */
export interface Server {
  readonly framework: Framework;
  readonly auth?: Auth;
  readonly start?: string;
  readonly migration?: Migration;
  readonly variables: Variables;
}

export function serverOf(app: App): Server | undefined {
  const framework = frameworkOf(app);
  if (!framework) return undefined;
  const auth = authOf(app);
  const migration = migrationOf(app, auth) ?? workspaceMigration(app);
  return { framework, auth, start: startLine(app, framework), migration, variables: readVariables() };
}
