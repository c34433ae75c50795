/** A migration that another package of the workspace holds, such as packages/db. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { dangerIn } from "../../migrations/destructive.ts";
import type { App } from "./app.ts";
import type { Migration } from "./commands.ts";
import { follow } from "./scripts.ts";
import { shellWord } from "./shell.ts";
import { homeOf, librariesOf, memberAt, pathBetween } from "./workspace.ts";

/** Those for production come first. */
const SCRIPTS = ["db:migrate:deploy", "migrate:deploy", "db:deploy", "db:migrate", "migrate"];
/** For a package with no fit script: the tool, a file that shows it has migrations, and the command that applies them. */
const TOOLS = [
  ["prisma", "prisma/migrations/migration_lock.toml", "prisma migrate deploy"],
  ["drizzle-kit", "drizzle/meta/_journal.json", "drizzle-kit migrate"],
] as const;

/** From a package that the app uses, or else from the root. */
export function workspaceMigration(app: App): Migration | undefined {
  const root = app.folder ? memberAt(app, ".") : undefined;
  const lines = [...librariesOf(app), ...(root ? [root] : [])].flatMap(({ folder, scripts, packages }) => {
    const own = SCRIPTS.filter((name) => scripts[name]).map((name) => `${app.manager.name} run ${name}`);
    const usual = TOOLS.filter(
      ([tool, file]) => packages.has(tool) && existsSync(join(app.manager.root, folder, file)),
    ).map(([, , command]) => command);
    return [...own, ...usual].map((line) => `cd ${shellWord(pathBetween(homeOf(app), folder))} && ${line}`);
  });
  const line = lines.map((each) => follow(app, each).line).find((each) => !dangerIn(each));
  return line ? { tool: "script", line } : undefined;
}
