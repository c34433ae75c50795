import { posix } from "node:path";
import { DEPLOY_PACKAGES } from "../../project/package.ts";
import type { App } from "./app.ts";
import { buildVariables } from "./build-variables.ts";
import { hasClassicPrisma, wordsOf } from "./commands.ts";
import { listOf } from "./files.ts";
import { installerOf } from "./installer.ts";
import { toolsFor } from "./run-time-packages.ts";
import type { Server } from "./server.ts";
import { builtBefore, MANIFESTS } from "./workspace.ts";

/** Debian rather than Alpine: more packages ship native builds for it. */
const NODE_VERSIONS = { 22: "22.22.3", 24: "24.16.0" };
const GIT_HOOKS = /husky|lefthook|git-hooks|vp config/;
const INSTALL_SCRIPTS = ["preinstall", "install", "postinstall", "prepare"];
const ROOTS = "/etc/ssl/certs/ca-certificates.crt";
const TRUST_ROOTS = [
  "# The slim image has no root certificates, which native programs need. They get Node's.",
  `RUN test -s ${ROOTS} || { mkdir -p ${posix.dirname(ROOTS)} \\`,
  `  && node -p 'tls.rootCertificates.join("\\n")' >${ROOTS}; }`,
];

export function nodeMajor({ leastNode }: App): 22 | 24 {
  return leastNode > 22 ? 24 : 22;
}

export function dockerfile(app: App, server: Server): string {
  // Prisma's engines need OpenSSL, which the slim image lacks.
  const variant = hasClassicPrisma(app) ? "" : "-slim";
  const image = `ARG NODE_IMAGE=node:${NODE_VERSIONS[nodeMajor(app)]}${variant}`;
  return `${[[image], buildStage(app, server), runStage(app, server)].map((lines) => lines.join("\n")).join("\n\n")}\n`;
}

function buildStage(app: App, server: Server): string[] {
  const { program, variables, cache } = installerOf(app.manager);
  const { instructions, mounts, exports } = buildVariables(server);
  return [
    `FROM \${NODE_IMAGE} AS build`,
    ...TRUST_ROOTS,
    ...(program
      ? [`RUN npm install --global --prefix /opt/tools ${program}`, "ENV PATH=/opt/tools/bin:$PATH"]
      : []),
    `ENV ${["CI=true", "DO_NOT_TRACK=1", "CHECKPOINT_DISABLE=1", "NEXT_TELEMETRY_DISABLED=1", ...variables].join(" ")}`,
    "WORKDIR /app",
    "COPY . .",
    ...trimManifests(app, server),
    ...instructions,
    `RUN ${[`--mount=type=cache,target=${cache}`, ...mounts].join(" ")} \\\n  ${[...exports, ...buildSteps(app, server)].join(" \\\n  && ")}`,
  ];
}

function trimManifests(app: App, { start, migration, framework }: Server): string[] {
  const needed = toolsFor(app, [start, migration?.line], [framework.config, migration?.config]);
  const keep = `for (const name of ${listOf(needed)}) if (dev[name]) { (json.dependencies ??= {})[name] = dev[name]; delete dev[name]; }`;
  return [
    "# The tools that deploy, and git's hooks, are never installed. The lockfile still decides each version.",
    ...(needed.length > 0
      ? [`# The app needs these as it starts or migrates, so they stay: ${needed.join(", ")}.`]
      : []),
    `RUN ${editManifests(app, [
      "const dev = json.devDependencies ?? {};",
      `for (const name of ${listOf([...DEPLOY_PACKAGES, "cdktf-cli"])}) delete dev[name];`,
      `for (const name of ["prepare", "postinstall"]) if (${GIT_HOOKS}.test(json.scripts?.[name])) delete json.scripts[name];`,
      ...(needed.length > 0 ? [keep] : []),
    ])}`,
  ];
}

function editManifests({ manager }: App, statements: readonly string[]): string {
  const files = manager.isWorkspace
    ? `fs.globSync("${MANIFESTS}", { exclude: ["node_modules"] })`
    : '["package.json"]';
  const body = [
    'const json = require("./" + file);',
    ...statements,
    "fs.writeFileSync(file, JSON.stringify(json));",
  ];
  return [`node -e 'for (const file of ${files}) {`, ...body.map((line) => `    ${line}`), "  }'"].join(
    " \\\n",
  );
}

function buildSteps(app: App, server: Server): string[] {
  const { all, dropDevelopment } = installerOf(app.manager);
  const { name, isWorkspace } = app.manager;
  const inside = (folder: string, steps: readonly string[]) =>
    folder && steps.length > 0 ? [`(cd ${shellWord(folder)} && ${steps.join(" && ")})`] : steps;
  const build = app.scripts.build ? [`${name} run build`, ...(server.framework.afterBuild ?? [])] : [];
  const generate = hasClassicPrisma(app)
    ? ["PATH=node_modules/.bin:/app/node_modules/.bin:$PATH prisma generate"]
    : [];
  const builds = [
    ...builtBefore(app).flatMap((folder) => inside(folder, [`${name} run build`])),
    ...inside(app.folder, [...generate, ...build]),
  ];
  if (bundleOf(server)) return [all, ...builds];

  const hasScripts =
    isWorkspace ||
    INSTALL_SCRIPTS.some((script) => app.scripts[script] && !GIT_HOOKS.test(app.scripts[script]));
  if (name === "npm" && builds.length === 0 && !hasScripts) return [all.replace("--include", "--omit")];
  // All but npm install again to drop packages, and would run scripts whose tools have just gone.
  const dropScripts = `for (const name of ${listOf(INSTALL_SCRIPTS)}) delete json.scripts?.[name];`;
  const reinstalls = name !== "npm";
  return [
    all,
    ...builds,
    ...(reinstalls && hasScripts ? [editManifests(app, [dropScripts])] : []),
    dropDevelopment,
    ...(reinstalls ? inside(app.folder, generate) : []),
  ];
}

function runStage(app: App, server: Server): string[] {
  const home = posix.join("/app", app.folder);
  const bundle = bundleOf(server);
  const copied = bundle ? posix.join(home, bundle) : "/app";
  const { name } = app.manager;
  const runsManager =
    name !== "npm" && `${server.start} ${server.migration?.line}`.split(/\s/).includes(name);
  const programs = [home, "/app"].map((folder) => `${folder}/node_modules/.bin`);
  const path = [...new Set(programs), ...(runsManager ? ["/opt/tools/bin"] : []), "$PATH"].join(":");
  return [
    `FROM \${NODE_IMAGE}`,
    ...TRUST_ROOTS,
    "# The container's file system is read-only, but for /tmp.",
    "ENV NODE_ENV=production npm_config_cache=/tmp/npm npm_config_update_notifier=false",
    "ENV DO_NOT_TRACK=1 CHECKPOINT_DISABLE=1 NEXT_TELEMETRY_DISABLED=1",
    `ENV PATH="${path}"`,
    ...(runsManager ? ["COPY --from=build /opt/tools /opt/tools"] : []),
    ...(bundle
      ? ["# Only the built server. A migration needs more: set it up, and let init write this file again."]
      : []),
    `COPY --from=build --chown=node:node ${listOf([copied, copied])}`,
    `WORKDIR ${home}`,
    "USER node",
    `CMD ${listOf(wordsOf(server.start ?? "npm start"))}`,
  ];
}

/** A migration needs the sources and its tool, which a bundle lacks. */
function bundleOf({ framework, migration }: Server): string | undefined {
  return migration ? undefined : framework.bundle;
}

function shellWord(text: string): string {
  return /^[\w./@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
