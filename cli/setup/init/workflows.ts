/** The files in templates/workflows are written for npm at a repository's root, and fitted here to other projects. */
import { readdirSync, readFileSync } from "node:fs";
import { join, relative, sep } from "node:path";
import { PACKAGE_ROOT } from "../../project/package.ts";
import { EXEC, repositoryRoot } from "../../project/package-manager.ts";
import type { App } from "./app.ts";
import { nodeMajor } from "./dockerfile.ts";
import { buildContext } from "./environments.ts";
import { type Change, create } from "./files.ts";
import { installerOf } from "./installer.ts";

export function writeWorkflows(app: App): Change[] {
  const templates = join(PACKAGE_ROOT, "templates/workflows");
  const root = repositoryRoot(process.cwd()) ?? app.manager.root;
  const folder = relative(root, ".").replaceAll(sep, "/");
  return readdirSync(templates).map((name) =>
    create(
      relative(".", join(root, ".github/workflows", name)),
      fitted(readFileSync(join(templates, name), "utf8"), app, folder),
    ),
  );
}

function fitted(template: string, app: App, folder: string): string {
  const { program, frozen } = installerOf(app.manager);
  const install = program ? `npm install --global --force ${program} && ${frozen}` : frozen;
  // npx refuses a project whose devEngines names pnpm.
  const exec = app.manager.name === "pnpm" ? EXEC.pnpm : "npx --no --";
  const inFolder = `    defaults:\n      run:\n        working-directory: ${JSON.stringify(folder)}\n`;
  return template
    .replaceAll("run: npm ci", `run: ${install}`)
    .replaceAll("npx --no --", exec)
    .replaceAll("node-version: 22", `node-version: ${nodeMajor(app)}`)
    .replace("--file Dockerfile .", `--file Dockerfile ${buildContext(app)}`)
    .replace(/^(?= {4}steps:(.*\n {6}- uses: actions\/checkout| \*))/gm, () => (folder ? inFolder : ""));
}
