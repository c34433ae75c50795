/** The Dockerfile's stage that picks out what an install reads, so that a change of code installs nothing. */
import { join } from "node:path";
import { DEPLOY_PACKAGES } from "../../project/package.ts";
import { type App, textOf } from "./app.ts";
import { listOf } from "./files.ts";
import { installerOf } from "./installer.ts";

export const INSTALL_SCRIPTS = ["preinstall", "install", "postinstall", "prepare"];
/** The script that takes their place in each package.json. */
export const AFTER_INSTALL = "after-install";
/** Git's hooks, and checks of the repository. */
const FOR_LAPTOPS = /husky|lefthook|git-hooks|vp config|only-allow|sherif|manypkg|syncpack/;

/** `kept` are the development packages that the image needs. */
export function manifestsStage(app: App, kept: readonly string[]): string[] {
  const { name, isWorkspace, root, lockfile = "" } = app.manager;
  const inputs = [...installerOf(app.manager).files, "**/.npmrc", "**/*.{tgz,tar.gz,patch}"];
  // npm links to a folder, and in a workspace that folder's package.json is copied anyway.
  const copiesFolders = !(name === "npm" && isWorkspace);
  // pnpm copies an injected package of the workspace, where it would link to another.
  const injects = isWorkspace && textOf(lockfile && join(root, lockfile)).includes("type: directory}");
  const forEachManifest = [
    isWorkspace
      ? 'try { var json = require("./" + file); } catch { continue; }'
      : 'const json = require("./" + file);',
    "const dev = json.devDependencies ?? {}, scripts = (json.scripts ??= {});",
    `for (const name of ${listOf([...DEPLOY_PACKAGES, "cdktf-cli"])}) delete dev[name];`,
    kept.length > 0 &&
      `for (const name of ${listOf(kept)}) if (dev[name]) { (json.dependencies ??= {})[name] = dev[name]; delete dev[name]; }`,
    'const isWanted = (line) => line && !forLaptops.test([line, ...line.split(" ").map((word) => scripts[word])]);',
    `scripts["${AFTER_INSTALL}"] = hooks.map((name) => scripts[name]).filter(isWanted).map((line) => "(" + line + ")").join(" && ") || "true";`,
    "for (const name of hooks) delete scripts[name];",
    copiesFolders &&
      'for (const from of Object.values({ ...json.dependencies, ...dev })) if (/^(file:|portal:|\\.)/.test(from)) copy(file, "..", from.replace(/^\\w+:/, ""));',
    isWorkspace &&
      'if (file !== "package.json") for (const bin of typeof json.bin === "string" ? [json.bin] : Object.values(json.bin ?? {})) copy(file, "..", bin);',
    'copy(file); fs.writeFileSync("/app/" + file, JSON.stringify(json, null, 2));',
  ];
  return [
    "# Only what an install reads, so that a change of code installs nothing. The lockfile still decides each version.",
    `# The tools that deploy are left out, and your own install scripts wait for the code, as "${AFTER_INSTALL}".`,
    ...(kept.length > 0
      ? [`# The app needs these as it starts or migrates, so they stay: ${kept.join(", ")}.`]
      : []),
    "FROM base AS manifests",
    `RUN --mount=target=/code cd /code && ${nodeProgram([
      'const copy = (...parts) => { const from = path.join(...parts); if (fs.existsSync(from)) fs.cpSync(from, "/app/" + from, { recursive: true, force: false }); };',
      `for (const file of fs.globSync(${listOf(inputs)})) copy(file);`,
      injects &&
        `for (const [, folder] of fs.readFileSync("${lockfile}", "utf8").matchAll(/directory: (.+), type: directory/g)) copy(folder);`,
      `const hooks = ${listOf(INSTALL_SCRIPTS)}, forLaptops = ${FOR_LAPTOPS};`,
      `for (const file of ${isWorkspace ? 'fs.globSync("**/package.json")' : '["package.json"]'}) {`,
      ...forEachManifest.map((line) => line && `  ${line}`),
      "}",
    ])}`,
  ];
}

export function hasInstallScripts({ scripts }: App): boolean {
  return INSTALL_SCRIPTS.some((name) => scripts[name] && !FOR_LAPTOPS.test(scripts[name]));
}

/** The builder of Docker 20.10 has no here-documents. */
export function nodeProgram(lines: readonly (string | false)[]): string {
  return ["node -e '", ...lines.filter(Boolean).map((line) => `    ${line}`), "  '"].join(" \\\n");
}
