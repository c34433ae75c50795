import { existsSync } from "node:fs";
import { posix } from "node:path";
import { BACKUP_PASSWORD } from "../../../stacks/backups/settings.ts";
import { readDescription } from "../../../stacks/description/environment.ts";
import { listProblems } from "../../../stacks/description/problems.ts";
import { randomSecretNames } from "../../../stacks/secrets/names.ts";
import { ACTIONS_KEY } from "../../../stacks/secrets/server-actions.ts";
import { Failure } from "../../terminal/failure.ts";
import type { App } from "./app.ts";
import { wordsOf } from "./commands.ts";
import { listOf } from "./files.ts";
import { follow } from "./scripts.ts";
import type { Server } from "./server.ts";
import type { Variables } from "./variables.ts";

export interface Choices {
  readonly domain?: string;
  readonly engine?: string;
  readonly repository?: string;
  readonly image?: string;
  readonly port: string;
  readonly healthPath: string;
}

export const ENVIRONMENTS_FILE = "stacks/environments.ts";
export const PRODUCTION_SECRETS_FILE = ".env.firsthop.production";
export const DEV_SECRETS_FILE = ".env.firsthop.dev";

/** Holds the flags to the description's own rules, and returns the secrets that production will need. */
export function checkChoices(
  { domain, engine, repository, image, port, healthPath }: Choices,
  server: Server | undefined,
): string[] {
  const app = { image, port: Number(port) || port, healthPath };
  const { environment, problems } = readDescription("production", {
    domain,
    engine,
    app,
    ...(lacksPostgres(server) && { postgres: false }),
    backups: { repository },
  });
  if (!environment || problems.length > 0)
    throw new Failure(`Nothing was written:\n${listProblems(problems)}`);
  return [...randomSecretNames(environment), BACKUP_PASSWORD];
}

const lacksPostgres = (server: Server | undefined) => server !== undefined && server.database !== "postgres";

const quoted = (text: string) => JSON.stringify(text.trim());

export function environmentsFile(app: App, server: Server | undefined, choices: Choices): string {
  const { name } = app;
  const setting = (key: string, value: string | undefined, example: string) =>
    value ? `${key}: ${quoted(value)},` : `// ${key}: ${quoted(example)},`;
  const settings = [
    sourceSetting(app, server, choices),
    `port: ${Number(choices.port)},`,
    `healthPath: ${quoted(choices.healthPath)},`,
    ...serverSettings(app, server, choices),
  ];
  const dev = [
    `name: "${name}-dev"`,
    "app",
    ...(lacksPostgres(server) ? ["postgres: false"] : []),
    ...(server?.variables.secrets.length ? [`secretsFile: "${DEV_SECRETS_FILE}"`] : []),
  ];
  const whyOne = server?.sqlite ? "SQLite takes one writer at a time" : server?.framework.whyOneReplica;
  const production = [
    ...(whyOne ? [`// One replica: ${whyOne}.`] : []),
    `app: { ...app, replicas: ${whyOne ? 1 : 2} },`,
    ...(lacksPostgres(server) ? ["postgres: false,"] : []),
  ];
  return `import { type AppDescription, synthesize } from "firsthop/stacks";

const app: AppDescription = {
  ${settings.join("\n  ")}
};

synthesize({
  dev: { ${dev.join(", ")} },

  production: {
    name: "${name}-production",
    ${setting("domain", choices.domain, "app.example.com")}
    ${setting("engine", choices.engine, "ssh://deploy@host.example.com")}
    ${production.join("\n    ")}
    secretsFile: "${PRODUCTION_SECRETS_FILE}",
    // The host keeps hourly backups by itself. This copies them to a bucket, whose key goes in the secrets file:
    ${choices.repository ? "" : "// "}backups: { repository: ${quoted(choices.repository ?? `s3:https://s3.example.com/${name}`)}, secrets: ${listOf(bucketSecrets(choices))} },
    // Tells you when something breaks. These name two secrets, which hold a webhook's URL and a heartbeat's:
    // alerts: { webhookSecret: "ALERT_URL", heartbeatSecret: "HEARTBEAT_URL" },
  },
});
`;
}

/** restic's variables for the kinds of bucket. */
const BUCKET_SECRETS: Readonly<Record<string, string[]>> = {
  s3: ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
  b2: ["B2_ACCOUNT_ID", "B2_ACCOUNT_KEY"],
  azure: ["AZURE_ACCOUNT_NAME", "AZURE_ACCOUNT_KEY"],
  swift: ["OS_AUTH_URL", "OS_APPLICATION_CREDENTIAL_ID", "OS_APPLICATION_CREDENTIAL_SECRET"],
  rest: ["RESTIC_REST_USERNAME", "RESTIC_REST_PASSWORD"],
};

export function bucketSecrets({ repository = "s3:" }: Choices): string[] {
  return BUCKET_SECRETS[repository.trim().toLowerCase().replace(/:.*/s, "")] ?? [];
}

/** From the app's folder to the folder that is sent to the builder. */
export function buildContext({ folder }: App): string {
  return posix.relative(`/${folder}`, "/") || ".";
}

function sourceSetting(app: App, server: Server | undefined, { image }: Choices): string {
  if (image) return `image: process.env.APP_IMAGE || ${quoted(image)},`;
  const where =
    server && app.folder
      ? `${quoted(buildContext(app))}, dockerfile: ${quoted(`${app.folder}/Dockerfile`)}`
      : '"."';
  const args = server ? ", args: { NODE_IMAGE: process.env.FIRSTHOP_NODE_IMAGE }" : "";
  const secrets = server?.framework.hasServerActions ? `, secrets: ${listOf([ACTIONS_KEY])}` : "";
  return `build: { context: ${where}${args}${secrets} },`;
}

function serverSettings(app: App, server: Server | undefined, { image }: Choices): string[] {
  const { folder, scripts } = app;
  const noMigration = '// migrate: ["node", "migrate.js"],';
  if (!server)
    return [
      "limiter: false, // The limiter runs inside a Node app. Traefik's own limits still hold.",
      noMigration,
    ];
  const { framework, migration, sqlite, variables } = server;
  // These three know the layout of the image that init describes, and of no other.
  const writable = image ? [] : (framework.writable ?? []).map((path) => posix.join("/app", folder, path));
  // A folder that the image lacks would stop the deploy, so with the team's own Dockerfile it is only suggested.
  const hasOwnDockerfile = existsSync("Dockerfile");
  const assets = image || !scripts.build ? undefined : framework.assets;
  return [
    migration && !image ? `migrate: ${listOf(wordsOf(follow(app, migration.line).line))},` : noMigration,
    ...envSetting(variables),
    ...(variables.secrets.length > 0
      ? [`secrets: ${listOf(variables.secrets.map(({ name }) => name))},`]
      : []),
    ...(sqlite ? [`volumes: { data: ${quoted(sqlite.volume)} },`] : []),
    ...(framework.rewritesBuild && !image
      ? ["readOnly: false, // This version of Next.js writes regenerated pages over the prerendered ones."]
      : []),
    ...(writable.length > 0 ? [`writable: ${listOf(writable)},`, "writableMb: 128,"] : []),
    ...(assets
      ? [
          `${hasOwnDockerfile ? "// " : ""}assets: { ${quoted(assets.prefix)}: ${quoted(posix.join("/app", folder, assets.folder))} },`,
        ]
      : []),
  ];
}

function envSetting({ wired, copied, unset }: Variables): string[] {
  const lines = [
    ...Object.entries({ ...wired, ...copied }).map(
      ([name, value]) =>
        `${name}: ${typeof value === "string" ? JSON.stringify(value) : `{ from: "${value.from}" }`},`,
    ),
    ...unset.map((name) => `// ${name}: "",`),
  ];
  return lines.length > 0 ? ["env: {", ...lines.map((line) => `  ${line}`), "},"] : [];
}
