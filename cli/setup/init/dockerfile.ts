import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import type { App } from "./app.ts";
import { buildSteps, compilerCache, envFilesOfBuilds, inside, prismaFolders } from "./build-steps.ts";
import { buildVariables } from "./build-variables.ts";
import { wordsOf } from "./commands.ts";
import { listOf } from "./files.ts";
import { installerOf } from "./installer.ts";
import { hasInstallScripts, manifestsStage } from "./manifests.ts";
import { reachableFrom, runsScripts, toolsFor } from "./run-time-packages.ts";
import { type Followed, follow } from "./scripts.ts";
import type { Server } from "./server.ts";
import { shellWord } from "./shell.ts";
import { homeOf, memberAt } from "./workspace.ts";

/** Debian rather than Alpine: more packages ship native builds for it. */
const NODE_VERSIONS = { 22: "22.22.3", 24: "24.16.0" };
const ROOTS = "/etc/ssl/certs/ca-certificates.crt";

const COLLECT_BUILT = [
  "# The image gets the code, and what the build changed in node_modules, such as a generated client.",
  "RUN mkdir /built && find . \\( ! -type d -o -empty \\) ! -path '*/node_modules/.cache/*' \\",
  "  \\( ! -path '*/node_modules/*' -o -newer /installed \\) -exec cp -a --parents -t /built {} +",
];

/** What the image runs: the server, and the migration. */
interface RunTime extends Omit<Followed, "line"> {
  readonly start: string;
  /** Those of the packages whose programs run, the app's first. */
  readonly folders: readonly string[];
}

export function nodeMajor({ leastNode }: App): 22 | 24 {
  return leastNode > 22 ? 24 : 22;
}

export function dockerfile(app: App, server: Server): string {
  const runTime = runTimeOf(app, server);
  const kept = bundleOf(server)
    ? []
    : toolsFor(app, runTime.commands, [server.framework.config, server.migration?.config]);
  const stages = [
    baseStage(app),
    manifestsStage(app, kept),
    installerStage(app),
    ...(bundleOf(server) ? [] : [productionStage(app, runTime)]),
    buildStage(app, server, runTime),
    runStage(app, server, runTime),
  ];
  return `${stages.map((lines) => lines.join("\n")).join("\n\n")}\n`;
}

function runTimeOf(app: App, { start = "npm start", migration }: Server): RunTime {
  const started = follow(app, start);
  const all = [started, ...(migration ? [follow(app, migration.line)] : [])];
  const commands = reachableFrom(
    app,
    all.flatMap((each) => each.commands),
  );
  const folders = commands.map(({ folder }) => folder).filter((folder) => memberAt(app, folder));
  return {
    start: started.line,
    commands,
    envFiles: all.flatMap((each) => each.envFiles),
    folders: [...new Set([homeOf(app), ...folders])],
  };
}

function baseStage(app: App): string[] {
  // Prisma's engines need OpenSSL, which the slim image lacks.
  const variant = prismaFolders(app).length > 0 ? "" : "-slim";
  return [
    `ARG NODE_IMAGE=node:${NODE_VERSIONS[nodeMajor(app)]}${variant}`,
    `FROM \${NODE_IMAGE} AS base`,
    "# The slim image has no root certificates, which native programs need. They get Node's.",
    `RUN test -s ${ROOTS} || { mkdir -p ${posix.dirname(ROOTS)} \\`,
    `  && node -p 'tls.rootCertificates.join("\\n")' >${ROOTS}; }`,
    "ENV DO_NOT_TRACK=1 CHECKPOINT_DISABLE=1 NEXT_TELEMETRY_DISABLED=1",
  ];
}

function installerStage({ manager }: App): string[] {
  const { program, variables } = installerOf(manager);
  return [
    "FROM base AS installer",
    ...(program
      ? [`RUN npm install --global --prefix /opt/tools ${program}`, "ENV PATH=/opt/tools/bin:$PATH"]
      : []),
    `ENV ${["CI=true", ...variables].join(" ")}`,
    "WORKDIR /app",
    "COPY --from=manifests /app .",
  ];
}

function productionStage({ manager, folder }: App, { folders, commands }: RunTime): string[] {
  const { cache, production } = installerOf(manager);
  // Under pnpm a package finds only what it declares, so the workspace's other apps can be left out.
  const isFiltered = manager.name === "pnpm" && folder && !commands.some(runsScripts);
  const filters = isFiltered
    ? [...new Set([...folders, "."])].map(
        (each) => `--filter ${shellWord(each === "." ? "{.}" : `{${each}}...`)}`,
      )
    : [];
  return ["FROM installer AS production", `RUN ${cacheMount(cache)} ${[production, ...filters].join(" ")}`];
}

function buildStage(app: App, server: Server, runTime: RunTime): string[] {
  const { all, cache } = installerOf(app.manager);
  const { instructions, mounts, exports } = buildVariables(server);
  const needsTools =
    app.scripts.build ||
    app.manager.isWorkspace ||
    hasInstallScripts(app) ||
    prismaFolders(app).length > 0 ||
    bundleOf(server);
  const compiled = compilerCache(app);
  const options = [...(compiled ? [cacheMount(compiled.folder, `${app.name}-compiled`)] : []), ...mounts];
  const envFiles = [...new Set([...envFilesOfBuilds(app), ...runTime.envFiles])].filter((file) =>
    existsSync(join(app.manager.root, file, "..")),
  );
  const steps = [
    ...exports,
    ...(compiled?.steps ?? []),
    ...buildSteps(app, runTime.folders),
    ...inside(homeOf(app), app.scripts.build ? (server.framework.afterBuild ?? []) : []),
  ];
  return [
    `FROM ${needsTools ? "installer" : "production"} AS build`,
    `RUN ${needsTools ? `${cacheMount(cache)} ${all} && ` : ""}touch /installed`,
    "COPY . .",
    "COPY --from=manifests /app .",
    ...(envFiles.length > 0
      ? [
          "# Scripts name these files. Yours never reach the build, so they are empty.",
          `RUN touch ${envFiles.map(shellWord).join(" ")}`,
        ]
      : []),
    ...instructions,
    `RUN ${[...options, steps.join(" \\\n  && ")].join(" \\\n  ")}`,
    ...(bundleOf(server) ? [] : COLLECT_BUILT),
  ];
}

function runStage(app: App, server: Server, { start, commands, folders }: RunTime): string[] {
  const home = posix.join("/app", app.folder);
  const bundle = bundleOf(server);
  const { name } = app.manager;
  // What could not be followed to its programs still needs the package manager, and so does an app that runs on Bun.
  const runsManager = name !== "npm" && commands.some(runsScripts);
  const bins = [...new Set([...folders, "."])].map((each) => posix.join("/app", each, "node_modules/.bin"));
  const copy = (stage: string, from: string, to: string) =>
    `COPY --from=${stage} --chown=node:node ${listOf([from, to])}`;
  const managerVariables = installerOf(app.manager).variables.map((each) => each.replace("/root/", "/tmp/"));
  return [
    "FROM base",
    "# The container's file system is read-only, but for /tmp.",
    "ENV NODE_ENV=production npm_config_cache=/tmp/npm npm_config_update_notifier=false",
    `ENV PATH="${[...bins, ...(runsManager ? ["/opt/tools/bin"] : []), "$PATH"].join(":")}"`,
    ...(runsManager
      ? [
          `ENV ${["HOME=/tmp", ...managerVariables, ...(name === "yarn" ? ["YARN_INSTALL_STATE_PATH=/tmp/yarn-state.gz"] : [])].join(" ")}`,
          "COPY --from=installer /opt/tools /opt/tools",
        ]
      : []),
    ...(bundle
      ? [
          "# Only the built server. A migration needs more: set it up, and let init write this file again.",
          copy("build", posix.join(home, bundle), posix.join(home, bundle)),
        ]
      : [copy("production", "/app", "/app"), copy("build", "/built", "/app")]),
    `WORKDIR ${home}`,
    "USER node",
    `CMD ${listOf(wordsOf(start))}`,
  ];
}

/** Locked, since not every program can share its cache with another that runs at the same time. */
function cacheMount(target: string, id?: string): string {
  const option = `type=cache,${id ? `id=${id},` : ""}target=${target},sharing=locked`;
  return `--mount=${/\s/.test(option) ? `"${option}"` : option}`;
}

/** A migration needs the sources and its tool, which a bundle lacks. */
function bundleOf({ framework, migration }: Server): string | undefined {
  return migration ? undefined : framework.bundle;
}
