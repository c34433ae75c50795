import { encodeRateLimits, type GeneratedEnvName } from "../../middleware/env.ts";
import { CLIENT_IP_HEADER } from "../../traefik/layout.ts";
import type { Environment } from "../description/environment.ts";
import { origin } from "../description/origin.ts";
import { dockerName, labelsOf, type Owner } from "../names.ts";
import { secret } from "../secrets/names.ts";
import { SECRETS_DIRECTORY, TOOLS_DIRECTORY } from "../steps.ts";
import { expression, literal, literals } from "../terraform/templates.ts";
import type { Kind, Workload } from "./component.ts";
import { EDGE_PROOF } from "./edge.ts";
import { healthPass, replicaHealthCommand } from "./health.ts";
import { databaseUrl } from "./postgres.ts";
import { valkeyUrl } from "./valkey.ts";

type GeneratedEnv = Partial<Record<GeneratedEnvName, string>>;

/** Docker forgets an exit code at a restart. With this, its init writes it to the log. */
export const LOG_EXIT_CODE = { TINI_VERBOSITY: "2" };
/** Some servers bind HOSTNAME, which Docker would set to a name for just one of the container's addresses. */
const BIND_EVERY_ADDRESS = { HOSTNAME: "0.0.0.0" };

export const appKind: Kind = {
  role: "app",
  lifecycle: "release",
  title: "the app",
  replacement: "new replicas take over once healthy, and the old ones finish their requests",
  traffic: "routed",
  volumes: () => [
    { key: "tools", isDisposable: true },
    // Version 0.1.0 kept every release's secret files here. The block has it removed after their containers.
    { key: "secrets", isDisposable: true, used: false },
  ],
  describe: (environment) => [{ replicas: environment.app.replicas, workload: appWorkload(environment) }],
};

/** For what a release brings besides containers: its built image, and its secret files. */
export const releaseLabels = (owner: Owner) => labelsOf(owner, appKind.role);
export const builtImageName = (owner: Owner) => dockerName(owner, appKind.role);

function appWorkload(environment: Environment): Workload {
  const { app } = environment;
  const shared = sharedWorkload(environment);
  const replicaOnly = {
    // Workers and migrations do not get the proof, so they cannot pass off a client's address.
    EDGE_SECRET: EDGE_PROOF,
    FIRSTHOP_HEALTH_PASS: healthPass(environment),
    RATE_LIMIT_METRICS_PORT: String(environment.metrics.port),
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
    healthCommand: replicaHealthCommand(environment),
  };
}

/** What replicas, workers and the migration have in common. */
export function sharedWorkload(environment: Environment) {
  const { app } = environment;
  const secrets = appSecrets(environment);
  const asFiles = Object.keys(secrets).map((name) => [`${name}_FILE`, `${SECRETS_DIRECTORY}/${name}`]);
  return {
    user: app.user,
    env: { ...plainEnv(environment), ...(app.secretsAsFiles ? Object.fromEntries(asFiles) : secrets) },
    networks: app.outbound ? ["data", "outbound"] : ["data"],
    mounts: [
      { volume: "tools", target: TOOLS_DIRECTORY, readOnly: true },
      ...(app.secretsAsFiles
        ? [{ volume: "secrets" as const, target: SECRETS_DIRECTORY, readOnly: true }]
        : []),
    ],
    readOnly: app.readOnly,
    writable: app.writable,
    startTimeoutMs: app.startTimeout,
    stopTimeoutMs: app.stopTimeout,
    init: true,
  } satisfies Partial<Workload>;
}

export function appSecrets(environment: Environment): Record<string, string> {
  const generated: GeneratedEnv = {
    VALKEY_URL: valkeyUrl(environment),
    DATABASE_URL: databaseUrl(environment),
    RATE_LIMIT_SECRET: expression(secret("RATE_LIMIT_SECRET")),
    BETTER_AUTH_SECRET: expression(secret("BETTER_AUTH_SECRET")),
  };
  const own = environment.app.secrets.map((name) => [name, expression(secret(name))]);
  return { ...defined(generated), ...Object.fromEntries(own) };
}

function plainEnv({ app, domains, limits, ports, tls, url }: Environment): Record<string, string> {
  const origins = domains.map((domain) =>
    tls ? origin("https", domain, ports.https) : origin("http", domain, ports.http),
  );
  const generated: GeneratedEnv = {
    CLIENT_IP_HEADER,
    RATE_LIMITS: encodeRateLimits(limits),
    BETTER_AUTH_URL: url,
    PORT: String(app.port),
  };
  return literals({
    NODE_ENV: "production",
    ...(origins.length > 1 && { BETTER_AUTH_TRUSTED_ORIGINS: origins.join(",") }),
    ...defined(app.env),
    ...defined(generated),
  });
}

export function defined(values: Readonly<Record<string, string | undefined>>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(values).filter((entry): entry is [string, string] => entry[1] !== undefined),
  );
}
