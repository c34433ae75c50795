import { randomBytes, randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DEPLOY_PACKAGES, PACKAGE_ROOT, withVersions } from "../../project/package.ts";
import { run } from "../../system/process.ts";
import { Failure } from "../../terminal/failure.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { type App, readApp } from "./app.ts";
import { dockerfile } from "./dockerfile.ts";
import { type Choices, checkChoices, environmentsFile, PRODUCTION_SECRETS_FILE } from "./environments.ts";
import { addLines, type Change, create } from "./files.ts";
import { wiring } from "./wiring.ts";

export interface InitOptions extends Choices, OutputOptions {
  readonly install: boolean;
  readonly workflows: boolean;
}

const ENVIRONMENTS_FILE = "stacks/environments.ts";
const PRIVATE = [".firsthop/", "cdktf.out/", ".env.firsthop.*"];

export async function init(options: InitOptions): Promise<void> {
  const app = readApp(process.cwd());
  const changes = writeFiles(app, options, checkChoices(options));
  const install = installCommand(app);
  if (install && options.install) await runInstall(install);

  const keptConfig = changes.some(({ path, action }) => path === "cdktf.json" && action === "kept");
  const next = [
    ...(keptConfig ? [`Check that the app in cdktf.json runs ${ENVIRONMENTS_FILE}.`] : []),
    ...(install && !options.install ? [`Run: ${install.join(" ")}`] : []),
    `Make the app listen on 0.0.0.0 at $PORT, and answer 200 at ${options.healthPath}.`,
    "Run: npx firsthop doctor",
    "Run: npx firsthop deploy dev",
  ];
  const lines = wiring(app);
  const text = [
    changes.map(({ path, action }) => `${action.padEnd(9)}${path}`).join("\n"),
    `Wire in the limiter:\n\n${lines.replace(/^(?=.)/gm, "  ")}`,
    `Then:\n${next.map((step, index) => `  ${index + 1}. ${step}`).join("\n")}`,
  ].join("\n\n");
  report(options, { data: { changes, wiring: lines, next }, text });
}

function writeFiles(app: App, options: InitOptions, secrets: readonly string[]): Change[] {
  const config = {
    language: "typescript",
    app: `node ${ENVIRONMENTS_FILE}`,
    projectId: randomUUID(),
    sendCrashReports: "false",
  };
  // New secrets beside an existing description would look like the real ones, and rotate them all.
  const isNew = !existsSync(ENVIRONMENTS_FILE);
  const dotenv = secrets.map((name) => `${name}=${randomBytes(32).toString("hex")}\n`).join("");
  const notForTheImage = existsSync("Dockerfile")
    ? PRIVATE
    : [...PRIVATE, "node_modules/", ".git/", ".github/", ".env", ".env.*", ENVIRONMENTS_FILE];
  return [
    addLines(".gitignore", PRIVATE),
    create("cdktf.json", `${JSON.stringify(config, null, 2)}\n`),
    // Lets Node run the description as a module, whatever kind the app is.
    ...(existsSync("stacks") ? [] : [create("stacks/package.json", '{ "type": "module" }\n')]),
    create(ENVIRONMENTS_FILE, environmentsFile(app, options)),
    ...(isNew ? [create(PRODUCTION_SECRETS_FILE, dotenv, 0o600)] : []),
    ...(options.image
      ? []
      : [addLines(".dockerignore", notForTheImage), create("Dockerfile", dockerfile(app))]),
    ...(options.workflows ? workflows() : []),
  ];
}

function workflows(): Change[] {
  const folder = join(PACKAGE_ROOT, "templates/workflows");
  return readdirSync(folder).map((name) =>
    create(
      `.github/workflows/${name.startsWith("firsthop") ? name : `firsthop-${name}`}`,
      readFileSync(join(folder, name), "utf8"),
    ),
  );
}

function installCommand({ packageManager, packages }: App): [string, ...string[]] | undefined {
  const lacking = DEPLOY_PACKAGES.filter((name) => !packages.has(name));
  if (lacking.length === 0) return undefined;
  return [packageManager, packageManager === "npm" ? "install" : "add", "-D", ...withVersions(lacking)];
}

async function runInstall([program, ...args]: [string, ...string[]]): Promise<void> {
  const command = [program, ...args].join(" ");
  console.error(`Running: ${command}`);
  const { code } = await run(program, args, { stdio: ["ignore", process.stderr, process.stderr] });
  if (code !== 0)
    throw new Failure(
      `The files are written, but "${command}" failed. Fix what it says, and run "firsthop init" again.`,
    );
}
