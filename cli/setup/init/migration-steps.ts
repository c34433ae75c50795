/** What stands between the app and migrations that are safe to run at every release. */
import { globSync } from "node:fs";
import { dangerIn } from "../../migrations/destructive.ts";
import { EXEC } from "../../project/package-manager.ts";
import { type App, textOf } from "./app.ts";
import { dangerInStart, type Migration, migrationScript, NO_START } from "./commands.ts";
import { ENVIRONMENTS_FILE } from "./environments.ts";
import type { Server } from "./server.ts";

export function migrationSteps(app: App, { framework, migration, start }: Server): string[] {
  const script = migrationScript(app);
  const inScript = script && dangerIn(script.line);
  const inStart = dangerInStart(framework.start ?? app.scripts.start ?? "");
  const instead = migration
    ? `Releases run "${migration.line}" instead.`
    : `Set app.migrate in ${ENVIRONMENTS_FILE} to a command that only applies committed migration files.`;
  return [
    ...(inScript
      ? [
          `The "${script.name}" script runs "${inScript.command}", which ${inScript.effect}, so no release runs that. ${instead}`,
        ]
      : []),
    ...(inStart
      ? [
          `The start script runs "${inStart.command}", which ${inStart.effect}. ${start !== NO_START ? `The image runs "${start}" instead.` : "Take that out, delete the Dockerfile and run init again."}`,
        ]
      : []),
    ...buildSteps(app),
    ...(migration ? firstMigration(app, migration) : []),
  ];
}

function buildSteps({ scripts }: App): string[] {
  return ["prebuild", "build", "postbuild", "postinstall"].flatMap((name) =>
    (scripts[name]?.split(/\s*(?:&&|;)\s*/) ?? [])
      .filter((command) => !/^(cp|mkdir|copyfiles|cpy|tsc|esbuild|tsup) |\bbuild:/.test(command))
      .filter((command) => /\bmigrate\b/.test(command) || dangerInStart(command))
      .map(
        (command) =>
          `Take "${command}" out of the "${name}" script: the build has no database. app.migrate runs at each release.`,
      ),
  );
}

function firstMigration({ manager }: App, { tool, config }: Migration): string[] {
  const exec = EXEC[manager.name];
  const setting = (key: string) =>
    new RegExp(`\\b${key}["']?\\s*:\\s*["'\`]([^"'\`]+)`).exec(textOf(config))?.[1];
  const lacks = (...folders: string[]) =>
    globSync(folders.map((folder) => `${folder}/**/*.sql`)).length === 0;
  const step = (command: string) =>
    `There are no migration files, so a release would make no tables. Run "${exec} ${command}", and commit what it writes. Do so after each change of the schema.`;
  if (tool === "drizzle" && lacks(setting("out") ?? "drizzle")) return [step("drizzle-kit generate")];
  if (tool === "prisma" && lacks(setting("path") ?? "{,src/}prisma/{,*/}migrations"))
    return [`${step("prisma migrate dev --name init")} Use a database that you can spare: it may be reset.`];
  return [];
}
