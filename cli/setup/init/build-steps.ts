/** What the Dockerfile runs once the packages are installed and the code is there. */
import { join, posix } from "node:path";
import { type App, firstFile, sourceFiles } from "./app.ts";
import { hasClassicPrisma } from "./commands.ts";
import { listOf } from "./files.ts";
import { AFTER_INSTALL, nodeProgram } from "./manifests.ts";
import { follow } from "./scripts.ts";
import { shellWord } from "./shell.ts";
import { homeOf, librariesOf } from "./workspace.ts";

/** `folders` are those of the packages whose programs run in the image. */
export function buildSteps(app: App, folders: readonly string[]): string[] {
  const { name, isWorkspace } = app.manager;
  const generate = prismaFolders(app).flatMap((folder) =>
    inside(folder, ["PATH=node_modules/.bin:/app/node_modules/.bin:$PATH prisma generate"]),
  );
  const afterInstall = `${name} run ${AFTER_INSTALL}`;
  if (!isWorkspace) return [afterInstall, ...generate, ...(app.scripts.build ? [`${name} run build`] : [])];
  const built = new Set([homeOf(app), ...folders.filter((folder) => folder !== ".")]);
  // The links in node_modules say which packages the app uses, so a new one needs no new Dockerfile.
  const buildInOrder = nodeProgram([
    "const seen = new Set(), build = (file) => {",
    '  if (file.includes("/node_modules/") || seen.has(file)) return;',
    "  seen.add(file);",
    "  const { dependencies, devDependencies, scripts = {} } = require(file), cwd = path.dirname(file);",
    "  for (const name in { ...dependencies, ...devDependencies }) {",
    '    const found = [cwd, "/app"].map((folder) => path.join(folder, "node_modules", name, "package.json")).find(fs.existsSync);',
    "    if (found) build(fs.realpathSync(found));",
    "  }",
    `  for (const name of ${listOf([AFTER_INSTALL, "build"])}) if ((scripts[name] ?? "true") !== "true") child_process.execSync("${name} run " + name, { cwd, stdio: "inherit" });`,
    "};",
    "process.argv.slice(1).forEach(build);",
  ]);
  const manifests = [...built].map((folder) => shellWord(posix.join("/app", folder, "package.json")));
  return [...(app.folder ? [afterInstall] : []), ...generate, `${buildInOrder} ${manifests.join(" ")}`];
}

/** The .env files that the builds of the app and of its libraries name. */
export function envFilesOfBuilds(app: App): string[] {
  const folders = [homeOf(app), ...librariesOf(app).map(({ folder }) => folder)];
  return folders.flatMap((folder) => follow(app, `${app.manager.name} run build`, folder).envFiles);
}

/** Where the build keeps compiled code for the next one, and the commands that lead it there. */
export function compilerCache(app: App): { folder: string; steps: readonly string[] } | undefined {
  const { build } = app.scripts;
  // Old versions of Turborepo and Nx keep whole builds in node_modules/.cache, with one environment's pages.
  if (!build || (!app.packages.has("next") && /\b(turbo|nx)\b/.test(build))) return undefined;
  if (!app.packages.has("next"))
    return { folder: posix.join("/app", app.folder, "node_modules/.cache"), steps: [] };
  // The rest of .next/cache belongs to one environment: the answers to fetch(), and keys.
  const kept = "/cache/turbopack /cache/webpack";
  const own = shellWord(posix.join(app.folder, ".next/cache"));
  return { folder: "/cache", steps: [`mkdir -p ${kept} ${own}`, `ln -s ${kept} ${own}`] };
}

export function prismaFolders(app: App): string[] {
  const schemas = ["prisma/schema.prisma", "prisma/schema", "schema.prisma", ...sourceFiles("prisma.config")];
  const libraries = librariesOf(app).filter(
    ({ folder, packages }) =>
      hasClassicPrisma({ ...app, packages }) &&
      firstFile(...schemas.map((file) => join(app.manager.root, folder, file))),
  );
  const isOwn = hasClassicPrisma(app) && (libraries.length === 0 || firstFile(...schemas));
  return [...libraries.map(({ folder }) => folder), ...(isOwn ? [homeOf(app)] : [])];
}

export function inside(folder: string, steps: readonly string[]): readonly string[] {
  return folder !== "." && steps.length > 0 ? [`(cd ${shellWord(folder)} && ${steps.join(" && ")})`] : steps;
}
