import { encodeRateLimits, type GeneratedEnvName } from "../../middleware/env.ts";
import { CLIENT_IP_HEADER } from "../../traefik/layout.ts";
import type { Accessory } from "../description/app-settings.ts";
import { type AppEnvironment, type Environment, hasApp } from "../description/environment.ts";
import { origin } from "../description/origin.ts";
import { dockerName, labelsOf, type Mount, type Owner } from "../names.ts";
import { secret } from "../secrets/names.ts";
import { SECRETS_DIRECTORY, TOOLS_DIRECTORY } from "../steps.ts";
import { expression, literal, literals } from "../terraform/templates.ts";
import type { Kind, Workload } from "./component.ts";
import { EDGE_PROOF } from "./edge.ts";
import { fileVolumes, mountsOf } from "./files.ts";
import { APP_HEALTH_INTERVAL_MS, healthPass, replicaHealthCommand } from "./health.ts";
import { postgresConnection } from "./postgres.ts";
import { valkeyConnection } from "./valkey.ts";
import { plainVariables, secretVariables } from "./variables.ts";

type GeneratedEnv = Partial<Record<GeneratedEnvName, string>>;

/** Docker forgets an exit code at a restart. With this, its init writes it to the log. */
export const LOG_EXIT_CODE = { TINI_VERBOSITY: "2" };
/** Some servers bind HOSTNAME, which Docker would set to a name for just one of the container's addresses. */
const BIND_EVERY_ADDRESS = { HOSTNAME: "0.0.0.0" };

export const TOOLS_MOUNT: Mount = { volume: "tools", target: TOOLS_DIRECTORY, readOnly: true };

/** An edge with no app needs them for its agent. */
export const needsTools = ({ alerts, app }: Environment) => app !== undefined || alerts !== undefined;

export const appKind: Kind = {
  role: "app",
  lifecycle: "release",
  title: "the app",
  replacement: "new replicas take over once healthy, and the old ones finish their requests",
  traffic: "routed",
  volumes: (environment) => [
    { key: "tools", used: needsTools(environment), isDisposable: true },
    // Version 0.1.0 kept every release's secret files here. The block has it removed after their containers.
    { key: "secrets", isDisposable: true, used: false },
  ],
  *dataRisks({ app: had }, { app: has }) {
    if (had && has && had.user !== has.user && Object.keys(had.volumes).some((name) => name in has.volumes))
      yield {
        name: "app.user",
        text: "the app's volumes go to the new `app.user` before the switch, so the serving release may fail to write",
      };
  },
  describe: (environment) =>
    hasApp(environment)
      ? [
          {
            replicas: environment.app.replicas,
            workload: appWorkload(environment),
            files: appFiles(environment),
          },
        ]
      : [],
};

const appFiles = ({ app }: AppEnvironment) => fileVolumes({ id: "app", setting: "app" }, app.volumes, "live");

/** For what a release brings besides containers: its built image, and its secret files. */
export const releaseLabels = (owner: Owner) => labelsOf(owner, appKind.role);
export const builtImageName = (owner: Owner) => dockerName(owner, appKind.role);

function appWorkload(environment: AppEnvironment): Workload {
  const { app } = environment;
  const shared = sharedWorkload(environment);
  const replicaOnly = {
    // Workers and migrations do not get the proof, so they cannot pass off a client's address.
    ...(app.limiter && { EDGE_SECRET: EDGE_PROOF }),
    FIRSTHOP_HEALTH_PASS: healthPass(environment),
    ...(app.limiter && { RATE_LIMIT_METRICS_PORT: String(environment.metrics.port) }),
  } satisfies GeneratedEnv;
  return {
    ...shared,
    role: "app",
    command: app.command?.map(literal),
    env: { ...LOG_EXIT_CODE, ...BIND_EVERY_ADDRESS, ...shared.env, ...replicaOnly },
    networks: ["app", "metrics", ...shared.networks],
    // One name for all replicas, by which a scraper finds them.
    alias: dockerName(environment, "app"),
    memoryMb: app.memoryMb,
    cpus: app.cpus,
    healthCommand: replicaHealthCommand(environment),
    healthIntervalMs: APP_HEALTH_INTERVAL_MS,
  };
}

/** Absent where they are not set, so that the workload's hash stays as it was. */
export function imageOptions({ entrypoint, capabilities }: Pick<Accessory, "entrypoint" | "capabilities">) {
  return {
    entrypoint: entrypoint?.map(literal),
    capabilities: capabilities.length > 0 ? [...new Set(capabilities)].sort() : undefined,
  };
}

/** A program that changes its user could not be stopped from inside its container otherwise. */
export function ableToSignal({ capabilities }: { readonly capabilities: string[] }): string[] {
  return capabilities.includes("SETUID") ? [...capabilities, "KILL"] : capabilities;
}

/** What all that runs the app's image has in common. */
export function sharedWorkload(environment: AppEnvironment) {
  const { app } = environment;
  const secrets = appSecrets(environment);
  const asFiles = Object.keys(secrets).map((name) => [`${name}_FILE`, `${SECRETS_DIRECTORY}/${name}`]);
  return {
    user: app.user,
    ...imageOptions(app),
    env: { ...plainEnv(environment), ...(app.secretsAsFiles ? Object.fromEntries(asFiles) : secrets) },
    networks: [
      "data",
      ...(app.outbound ? (["outbound"] as const) : []),
      ...(Object.keys(environment.accessories).length > 0 ? (["accessories"] as const) : []),
    ],
    mounts: [
      TOOLS_MOUNT,
      ...(app.secretsAsFiles
        ? [{ volume: "secrets" as const, target: SECRETS_DIRECTORY, readOnly: true }]
        : []),
      ...mountsOf(appFiles(environment)),
    ],
    readOnly: app.readOnly,
    writable: app.writable,
    writableMb: app.writableMb,
    startTimeoutMs: app.startTimeout,
    stopTimeoutMs: app.stopTimeout,
    init: true,
  } satisfies Partial<Workload>;
}

export function appSecrets(environment: AppEnvironment): Record<string, string> {
  const generated: GeneratedEnv = {
    VALKEY_URL: valkeyConnection(environment).url,
    DATABASE_URL: postgresConnection(environment).url,
    RATE_LIMIT_SECRET: environment.app.limiter ? expression(secret("RATE_LIMIT_SECRET")) : undefined,
    BETTER_AUTH_SECRET: expression(secret("BETTER_AUTH_SECRET")),
  };
  return { ...defined(generated), ...secretVariables(environment, environment.app) };
}

function plainEnv(environment: AppEnvironment): Record<string, string> {
  const { app, domains, limits, ports, tls, url } = environment;
  const origins = domains.map((domain) =>
    tls ? origin("https", domain, ports.https) : origin("http", domain, ports.http),
  );
  const generated: GeneratedEnv = {
    CLIENT_IP_HEADER,
    RATE_LIMITS: app.limiter ? encodeRateLimits(limits) : undefined,
    BETTER_AUTH_URL: url,
    PORT: String(app.port),
  };
  return {
    NODE_ENV: "production",
    ...(origins.length > 1 && { BETTER_AUTH_TRUSTED_ORIGINS: origins.join(",") }),
    ...plainVariables(environment, app.env),
    ...literals(defined(generated)),
  };
}

function defined(values: Readonly<Record<string, string | undefined>>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(values).filter((entry): entry is [string, string] => entry[1] !== undefined),
  );
}
