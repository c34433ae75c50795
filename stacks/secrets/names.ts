import type { Environment } from "../description/environment.ts";
import { ownSecretIn, referencesIn } from "../description/references.ts";
import { expression } from "../terraform/templates.ts";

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
export function randomSecretNames({ app, isEdgeOnly, postgres, valkey }: Environment): string[] {
  if (isEdgeOnly) return [];
  return [
    ...(typeof valkey === "object" ? ["VALKEY_PASSWORD"] : []),
    ...(app.limiter ? ["RATE_LIMIT_SECRET"] : []),
    ...["BETTER_AUTH_SECRET", "EDGE_SECRET"],
    ...(typeof postgres === "object" ? ["POSTGRES_PASSWORD"] : []),
  ];
}

export function secretNames(environment: Environment): string[] {
  const { app, accessories, basicAuth, postgres, registries, tls, valkey } = environment;
  const names = [
    ...randomSecretNames(environment),
    ...(valkey === "external" ? ["VALKEY_URL"] : []),
    ...(postgres === "external" ? ["DATABASE_URL"] : []),
    ...(tls && tls.certificate === "own" ? ["TLS_CERTIFICATE", "TLS_KEY"] : []),
    ...(tls === false ? [] : (tls.dns?.secrets ?? [])),
    ...(basicAuth ? [basicAuth.passwordSecret] : []),
    ...registries.map(({ passwordSecret }) => passwordSecret),
    ...(app.build?.secrets ?? []),
    ...[app, ...Object.values(accessories)].flatMap(({ secrets, env }) => [
      ...secrets,
      ...referencesIn(env).flatMap(([, from]) => ownSecretIn(from) ?? []),
    ]),
  ];
  return [...new Set(names)];
}

/** What is wrong if the secret is shorter than `least`, and the fix. */
export function secretRequirement(
  environment: Environment,
  name: string,
): { least: number; message: string } {
  const where = `Set TF_VAR_${name}, or put ${name} in ${environment.secretsFile ?? "the environment's secretsFile"}.`;
  if (!randomSecretNames(environment).includes(name))
    return { least: 1, message: `The secret ${name} is missing. ${where}` };
  return {
    least: LEAST_RANDOM_LENGTH,
    message: `The secret ${name} is missing or under ${LEAST_RANDOM_LENGTH} characters (make one with: openssl rand -hex 32). ${where}`,
  };
}
