import { alertSecrets } from "../alerts/settings.ts";
import { BACKUP_PASSWORD, type Backups } from "../backups/settings.ts";
import { ownSecretIn, referencesIn } from "../description/references.ts";
import type { Environment } from "../description/schema.ts";
import type { Passwords } from "../steps.ts";
import { expression } from "../terraform/templates.ts";
import { ACTIONS_KEY } from "./server-actions.ts";

const LEAST_RANDOM_LENGTH = 32;

/** The Terraform expression for a secret's value. */
export function secret(name: string): string {
  return `local.secret_${name}`;
}

/** Templates for all of them, which the deploy's steps keep out of what they print. */
export function allSecrets(environment: Environment): string[] {
  return secretNames(environment).map((name) => expression(secret(name)));
}

/** The secrets that only firsthop's own containers know, so any random text will do. */
export function randomSecretNames({ app, postgres, valkey }: Environment): string[] {
  if (!app) return [];
  return [
    ...(typeof valkey === "object" ? ["VALKEY_PASSWORD"] : []),
    ...(app.limiter ? ["RATE_LIMIT_SECRET"] : []),
    ...["BETTER_AUTH_SECRET", "EDGE_SECRET"],
    ...(typeof postgres === "object" ? ["POSTGRES_PASSWORD"] : []),
  ];
}

/**
 * Those that are drawn from the state's seed unless they are given. The seed goes with a lost host, and the database
 * in a repository may hold what BETTER_AUTH_SECRET encrypted. So with a repository, that one has to be given.
 */
export function generatedSecretNames(environment: Environment): string[] {
  const outlastsHost = environment.backups?.repository !== undefined && environment.postgres !== false;
  const isNeededAfterLoss = outlastsHost || environment.postgres === "external";
  return [
    ...randomSecretNames(environment).filter((name) => name !== "BETTER_AUTH_SECRET" || !isNeededAfterLoss),
    ...(describedSecretNames(environment).includes(ACTIONS_KEY) ? [ACTIONS_KEY] : []),
  ];
}

/** Templates for the passwords of the built-in stores. */
export function passwordsOf({ postgres, valkey }: Environment): Passwords["passwords"] {
  return {
    ...(typeof postgres === "object" && { postgres: expression(secret("POSTGRES_PASSWORD")) }),
    ...(typeof valkey === "object" && { valkey: expression(secret("VALKEY_PASSWORD")) }),
  };
}

export function secretNames(environment: Environment): string[] {
  const { postgres, tls, valkey } = environment;
  const names = [
    ...randomSecretNames(environment),
    ...(valkey === "external" ? ["VALKEY_URL"] : []),
    ...(postgres === "external" ? ["DATABASE_URL"] : []),
    ...(tls === false ? [] : (tls.dns?.secrets ?? [])),
    ...deploySecretNames(environment),
    ...describedSecretNames(environment),
    ...backupSecretNames(environment),
    ...Object.values(alertSecrets(environment.alerts)),
  ];
  return [...new Set(names)];
}

/** Those that pull a site's images and put it on an edge. None of the site's own containers gets them. */
export function deploySecretNames({ basicAuth, registries, tls }: Environment): string[] {
  return [
    ...(tls && tls.certificate === "own" ? ["TLS_CERTIFICATE", "TLS_KEY"] : []),
    ...(basicAuth ? [basicAuth.passwordSecret] : []),
    ...registries.map(({ passwordSecret }) => passwordSecret),
  ];
}

/** Those that the description gives to the build, the app or an accessory. */
export function describedSecretNames({ app, accessories }: Environment): string[] {
  if (!app) return [];
  return [
    ...(app.build?.secrets ?? []),
    ...[app, ...Object.values(accessories)].flatMap(({ secrets, env }) => [
      ...secrets,
      ...referencesIn(env).flatMap(([, from]) => ownSecretIn(from) ?? []),
    ]),
  ];
}

/** restic's variables that hold a secret, each with that secret's name. */
export function repositorySecrets({ env, repository, secrets }: Backups): Record<string, string> {
  if (!repository) return {};
  return Object.fromEntries([
    ...secrets.map((name) => [name, name]),
    ...referencesIn(env).map(([name, from]) => [name, ownSecretIn(from) ?? from]),
    ["RESTIC_PASSWORD", BACKUP_PASSWORD],
  ]);
}

export function backupSecretNames({ backups }: Environment): string[] {
  return backups ? [...new Set(Object.values(repositorySecrets(backups)))] : [];
}

/** Those that a preview does not take from its environment. */
export function madeUpSecretNames(environment: Environment): string[] {
  const { preview } = environment;
  return preview ? secretNames(environment).filter((name) => !preview.borrowed.includes(name)) : [];
}

/** What is wrong if the secret is shorter than `least`, and the fix. */
export function secretRequirement(
  environment: Environment,
  name: string,
): { least: number; message: string } {
  const { secretsCommand, secretsFile = "the environment's secretsFile" } = environment;
  const where = `Set TF_VAR_${name}, or put ${name} in ${secretsCommand ? "what secretsCommand prints" : secretsFile}.`;
  if (!randomSecretNames(environment).includes(name))
    return { least: 1, message: `The secret ${name} is missing. ${where}` };
  const fault = generatedSecretNames(environment).includes(name)
    ? `The secret ${name} is under ${LEAST_RANDOM_LENGTH} characters`
    : `The secret ${name} is missing or under ${LEAST_RANDOM_LENGTH} characters. It is not generated here, because the database outlasts the host, and holds what it encrypts. If it was generated so far, "docker exec <replica> printenv ${name}" on the host prints it`;
  return { least: LEAST_RANDOM_LENGTH, message: `${fault}. Make one with: openssl rand -hex 32. ${where}` };
}
