/** A migration that another package of the workspace holds, such as packages/db. */
import type { App } from "./app.ts";
import type { Migration } from "./commands.ts";
import { shellWord } from "./shell.ts";
import { homeOf, librariesOf, memberAt, pathBetween } from "./workspace.ts";

/** Those for production come first. */
const SCRIPTS = ["db:migrate:deploy", "migrate:deploy", "db:deploy", "db:migrate", "migrate"];

/** From a package that the app uses, or else from the root. */
export function workspaceMigration(app: App): Migration | undefined {
  const root = app.folder ? memberAt(app, ".") : undefined;
  for (const { folder, scripts } of [...librariesOf(app), ...(root ? [root] : [])]) {
    const script = SCRIPTS.find((name) => scripts[name]);
    if (!script) continue;
    const path = shellWord(pathBetween(homeOf(app), folder));
    return { tool: "script", line: `cd ${path} && ${app.manager.name} run ${script}` };
  }
  return undefined;
}
