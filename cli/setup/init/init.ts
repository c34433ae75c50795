import { randomBytes, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { DEPLOY_PACKAGES, withVersions } from "../../project/package.ts";
import { addCommand, EXEC } from "../../project/package-manager.ts";
import { run } from "../../system/process.ts";
import { Failure } from "../../terminal/failure.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { type App, readApp, textOf } from "./app.ts";
import { dockerfile } from "./dockerfile.ts";
import {
  type Choices,
  checkChoices,
  DEV_SECRETS_FILE,
  ENVIRONMENTS_FILE,
  environmentsFile,
  PRODUCTION_SECRETS_FILE,
} from "./environments.ts";
import { type Change, create } from "./files.ts";
import { ignoreInBuild, ignoreInGit } from "./ignores.ts";
import { declineBuilds } from "./pnpm-builds.ts";
import { type Server, serverOf } from "./server.ts";
import { stepForAlerts, stepsBeforeDeploy, stepsForCi, stepsForProduction } from "./steps.ts";
import type { Secret } from "./variables.ts";
import { type Snippet, wiring } from "./wiring.ts";
import { writeWorkflows } from "./workflows.ts";

export interface InitOptions extends Choices, OutputOptions {
  readonly install: boolean;
  readonly workflows: boolean;
}

type Command = [string, ...string[]];

export async function init(options: InitOptions): Promise<void> {
  const app = await readApp();
  const server = serverOf(app, options.image !== undefined);
  const changes = writeFiles(app, server, options, checkChoices(options, server));
  const installs = installCommands(app, server);
  for (const command of options.install ? installs : []) await runInstall(command);

  const snippets = server ? wiring(app, server, options.healthPath) : [];
  const firsthop = `${EXEC[app.manager.name]} firsthop`;
  const keptConfig = !textOf("cdktf.json").includes(ENVIRONMENTS_FILE);
  const next = [
    ...(keptConfig ? [`Check that the app in cdktf.json runs ${ENVIRONMENTS_FILE}.`] : []),
    ...(options.install ? [] : installs.map((command) => `Run: ${command.join(" ")}`)),
    ...stepsBeforeDeploy(
      app,
      server,
      options,
      snippets.some(({ path }) => path.includes("healthz")),
    ),
    ...["doctor", "deploy dev", "verify dev"].map((command) => `Run: ${firsthop} ${command}`),
    ...stepsForProduction(options),
    ...(options.workflows ? stepsForCi(app) : []),
    stepForAlerts(firsthop),
  ];
  const text = [
    changes.map(({ path, action }) => `${action.padEnd(9)}${path}`).join("\n"),
    ...snippets.map((snippet) => describeSnippet(snippet, app)),
    `Then:\n${next.map((step, index) => `  ${index + 1}. ${step}`).join("\n")}`,
  ].join("\n\n");
  report(options, {
    data: { changes, wiring: snippets.map(({ text }) => text).join("\n\n"), snippets, next },
    text,
  });
}

function describeSnippet({ path, exists, text }: Snippet, { isModule }: App): string {
  const isCommonJs = /\.c?js$/.test(path) && !isModule && !/^import /m.test(textOf(path)) && exists;
  const remark = isCommonJs ? ', with "require" for "import"' : "";
  return `${exists ? `Add to ${path} what it lacks of this` : `Create ${path}`}${remark}:\n\n${text.replace(/^(?=.)/gm, "  ")}`;
}

function writeFiles(
  app: App,
  server: Server | undefined,
  options: InitOptions,
  secrets: readonly string[],
): Change[] {
  const config = {
    language: "typescript",
    app: `node ${ENVIRONMENTS_FILE}`,
    projectId: randomUUID(),
    sendCrashReports: "false",
  };
  // New secrets beside an existing description would look like the real ones, and rotate them all.
  const isNew = !existsSync(ENVIRONMENTS_FILE);
  const own = server?.variables.secrets ?? [];
  const all = [...secrets.map((name) => ({ name, isRandom: true })), ...own];
  return [
    ignoreInGit(),
    create("cdktf.json", `${JSON.stringify(config, null, 2)}\n`),
    // Lets Node run the description as a module, whatever kind the app is.
    ...(existsSync("stacks") ? [] : [create("stacks/package.json", '{ "type": "module" }\n')]),
    create(ENVIRONMENTS_FILE, environmentsFile(app, server, options)),
    ...(isNew ? [create(PRODUCTION_SECRETS_FILE, dotenv(all), 0o600)] : []),
    // Dev's are each developer's own.
    ...(own.length > 0 && (isNew || textOf(ENVIRONMENTS_FILE).includes(DEV_SECRETS_FILE))
      ? [create(DEV_SECRETS_FILE, dotenv(own), 0o600)]
      : []),
    ...(options.image ? [] : [ignoreInBuild(app, server, !server || existsSync("Dockerfile"))]),
    ...(options.image || !server ? [] : [create("Dockerfile", dockerfile(app, server))]),
    ...declineBuilds(app),
    ...(options.workflows ? writeWorkflows(app) : []),
  ];
}

function dotenv(secrets: readonly Secret[]): string {
  return secrets
    .map(({ name, isRandom }) => `${name}=${isRandom ? randomBytes(32).toString("hex") : ""}\n`)
    .join("");
}

function installCommands({ manager, packages }: App, server: Server | undefined): Command[] {
  const lacking = (names: readonly string[]) => names.filter((name) => !packages.has(name));
  const forDeploys = withVersions(lacking(DEPLOY_PACKAGES));
  // Better Auth's command line, whose versions follow the library's.
  const forApp = lacking(server?.migration?.tool === "auth" ? ["auth"] : []).map(
    (name) => `${name}@${server?.auth?.version.slice(0, 2).join(".") || "1"}`,
  );
  return [
    ...(forDeploys.length > 0 ? [addCommand(manager, process.cwd(), ["-D", ...forDeploys])] : []),
    ...(forApp.length > 0 ? [addCommand(manager, process.cwd(), forApp)] : []),
  ];
}

async function runInstall([program, ...args]: Command): Promise<void> {
  const command = [program, ...args].join(" ");
  console.error(`Running: ${command}`);
  const { code } = await run(program, args, { stdio: ["ignore", process.stderr, process.stderr] });
  if (code !== 0)
    throw new Failure(
      `The files are written, but "${command}" failed. Fix what it says, and run "firsthop init" again.`,
    );
}
