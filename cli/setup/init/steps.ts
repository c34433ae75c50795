/** What is left for the team to do, in the order to do it. */
import { existsSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import { EXEC } from "../../project/package-manager.ts";
import { type App, textOf } from "./app.ts";
import type { Auth } from "./auth.ts";
import { bucketSecrets, type Choices, ENVIRONMENTS_FILE, PRODUCTION_SECRETS_FILE } from "./environments.ts";
import { migrationSteps } from "./migration-steps.ts";
import { takesDynamicExport } from "./prerendered.ts";
import type { Server } from "./server.ts";
import { variableSteps } from "./variable-steps.ts";
import { librariesOf } from "./workspace.ts";

/** `hasHealthRoute` says that the printed lines answer the health check. */
export function stepsBeforeDeploy(
  app: App,
  server: Server | undefined,
  choices: Choices,
  hasHealthRoute: boolean,
): string[] {
  const serve = hasHealthRoute
    ? []
    : [`Make the app listen on 0.0.0.0 at $PORT, and answer 200 at ${choices.healthPath}.`];
  if (!server) {
    const lacksImage = !choices.image && !existsSync("Dockerfile");
    const noImage = `Write a Dockerfile, or set app.image in ${ENVIRONMENTS_FILE}: package.json has no "start" script, so no Node app was found.`;
    return [...(lacksImage ? [noImage] : []), ...serve];
  }
  return [
    ...serve,
    ...(server.start ? [] : ['Add a "start" script to package.json that runs the built server.']),
    ...(server.framework.notes ?? []),
    ...(server.prerendered.length > 0 && !takesDynamicExport()
      ? [
          `The build has no database and no secrets, and would prerender ${server.prerendered.join(", ")}, which may need them. Call "await connection()" from next/server before each such read, inside <Suspense>.`,
        ]
      : []),
    ...(server.sqlite?.steps ?? []),
    ...driverSteps(app),
    ...migrationSteps(app, server),
    ...(server.auth ? authSteps(app, server, server.auth) : []),
    ...(choices.image ? [] : packageSteps(app)),
    ...variableSteps(server, choices),
  ];
}

export function stepsForProduction(choices: Choices): string[] {
  const unset = (["domain", "engine"] as const).filter((key) => !choices[key]);
  const bucket = choices.repository
    ? "Put the bucket's"
    : `A lost host would take its own backups with it. Make a bucket elsewhere, set production's "backups" in ${ENVIRONMENTS_FILE}, and put the bucket's`;
  return [
    ...(unset.length > 0
      ? [`Set production's ${unset.map((key) => `"${key}"`).join(" and ")} in ${ENVIRONMENTS_FILE}.`]
      : []),
    `${bucket} ${bucketSecrets(choices).join(" and ")} in ${PRODUCTION_SECRETS_FILE}. Keep a copy of that file away from the host: without its BACKUP_PASSWORD nobody can read the backups.`,
  ];
}

export function stepsForCi({ manager }: App): string[] {
  return [
    "Add the GitHub secrets SSH_KEY, SSH_KNOWN_HOSTS and FIRSTHOP_SECRETS, which firsthop-deploy.yml explains" +
      (manager.lockfile ? "." : ", and commit the lockfile."),
  ];
}

export function stepForAlerts(firsthop: string): string {
  return `To be told when something breaks, put the URL of a Slack, Discord or ntfy webhook in ${PRODUCTION_SECRETS_FILE} as ALERT_URL, and that of a heartbeat service as HEARTBEAT_URL. Uncomment production's "alerts" in ${ENVIRONMENTS_FILE}, deploy, and run: ${firsthop} alerts production test`;
}

function authSteps(
  { manager }: App,
  { database, migration }: Server,
  { file, drizzleFile, version, takesPlugin, cachedSeconds }: Auth,
): string[] {
  if (!takesPlugin) {
    return [
      `Better Auth ${version.join(".")} is too old for firsthop's plugin, which needs 1.7. Sign-in is limited without it. Upgrade, and run init again, for limits by user and sessions in Valkey.`,
    ];
  }
  const exec = EXEC[manager.name];
  const generate = `run "npx auth generate --config ${file}", and add what it writes to your`;
  const how = {
    auth: `each deploy creates it. For a database of your own, run "${exec} ${migration?.line}"`,
    drizzle: `${drizzleFile && database !== "other" ? "" : `${generate} schema. Then `}run "${exec} drizzle-kit generate", and commit the migration`,
    prisma: `run "${exec} prisma migrate dev", and commit the migration`,
    script: `${generate} migrations`,
  }[migration?.tool ?? "script"];
  return [
    `Sign-out answers 503 without the plugin's table, sessionChange: ${how}.`,
    ...(cachedSeconds
      ? [
          `${file} turns cookieCache on, so a copied cookie still works for ${cachedSeconds} s after sign-out. ` +
            `Turn it off, or accept that: firsthop(limiter, { acceptSignOutDelay: "${cachedSeconds}s" })`,
        ]
      : []),
  ];
}

/** These speak to Neon's proxy, and not to Postgres itself. In a workspace, another package may hold the database's code. */
function driverSteps(app: App): string[] {
  const uses = (driver: string) => [app, ...librariesOf(app)].some(({ packages }) => packages.has(driver));
  return ["@vercel/postgres", "@neondatabase/serverless"]
    .filter(uses)
    .map(
      (driver) =>
        `${driver} reaches only Neon's servers. Use "pg" in its place (with Drizzle, drizzle-orm/node-postgres), or keep your database there with postgres: "external" in ${ENVIRONMENTS_FILE}.`,
    );
}

function packageSteps({ packages, manager }: App): string[] {
  const source = packages.get("firsthop") ?? "";
  const path = /^(?:file:|link:|(?=[./]))(.+)/.exec(source)?.[1];
  const isOutside = path !== undefined && (isAbsolute(path) || relative(manager.root, path).startsWith(".."));
  const isPlugAndPlay =
    existsSync(join(manager.root, ".pnp.cjs")) &&
    !/nodeLinker:\W*node-modules/.test(textOf(join(manager.root, ".yarnrc.yml")));
  return [
    ...(isOutside || /^git(\+|hub:|:)/.test(source)
      ? [
          `firsthop is installed from ${source}, which the image's build cannot reach. Put its tarball in this repository, and install that.`,
        ]
      : []),
    ...(path && !isOutside && !copiesTarball(textOf("Dockerfile"))
      ? [
          `Your Dockerfile must copy ${path} before it installs the packages. Or delete it, and run init again for one that does.`,
        ]
      : []),
    ...(isPlugAndPlay
      ? [
          'Run "yarn config set nodeLinker node-modules" and "yarn install": Node runs the description, and cannot read Plug\'n\'Play.',
        ]
      : []),
  ];
}

/** Whether it names a tarball, or copies everything before its first install. */
function copiesTarball(dockerfile: string): boolean {
  const [beforeInstall = ""] = dockerfile.split(
    /\b(?:npm ci|(?:npm|pnpm|yarn|bun) install)\b(?! (?:-g|--global))/,
  );
  return beforeInstall === dockerfile || /tgz|^COPY (--\S+ )*\.\/? /m.test(beforeInstall);
}
