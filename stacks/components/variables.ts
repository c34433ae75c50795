/** The variables that a description gives a container, as templates. */

import { alertSecrets } from "../alerts/settings.ts";
import type { Backups } from "../backups/settings.ts";
import type { Variables } from "../description/app-settings.ts";
import type { Environment } from "../description/environment.ts";
import {
  isPublic,
  ownSecretIn,
  type Reference,
  referencesIn,
  storePartIn,
} from "../description/references.ts";
import { KIT_SECRETS } from "../description/values.ts";
import { repositorySecrets, secret, secretNames } from "../secrets/names.ts";
import { expression, literal } from "../terraform/templates.ts";
import { postgresConnection } from "./postgres.ts";
import { valkeyConnection } from "./valkey.ts";

const CONNECTIONS = { postgres: postgresConnection, valkey: valkeyConnection };

export function plainVariables(environment: Environment, variables: Variables): Record<string, string> {
  const entries = Object.entries(variables).flatMap(([name, value]) => {
    if (typeof value === "string") return [[name, literal(value)]];
    return value && isPublic(value.from) ? [[name, resolved(environment, value.from)]] : [];
  });
  return Object.fromEntries(entries);
}

export function secretVariables(
  environment: Environment,
  { env, secrets }: { readonly env: Variables; readonly secrets: readonly string[] },
): Record<string, string> {
  const referred = referencesIn(env).filter(([, from]) => !isPublic(from));
  return Object.fromEntries([
    ...secrets.map((name) => [name, expression(secret(name))]),
    ...referred.map(([name, from]) => [name, resolved(environment, from)]),
  ]);
}

/** What restic opens the repository with. `plain` and `hidden` give the value for a text and for a secret's name. */
export function repositoryVariables(
  backups: Backups,
  plain: (text: string) => string = literal,
  hidden = (name: string) => expression(secret(name)),
): Record<string, string> {
  const written = Object.entries({ ...backups.env, RESTIC_REPOSITORY: backups.repository });
  return Object.fromEntries([
    ...written.flatMap(([name, value]) => (typeof value === "string" ? [[name, plain(value)]] : [])),
    ...Object.entries(repositorySecrets(backups)).map(([variable, name]) => [variable, hidden(name)]),
  ]);
}

/** The names that the description gives variables, each with whether it may be shown. */
export function describedVariables(environment: Environment): [name: string, isPlain: boolean][] {
  const { accessories, alerts, app, backups } = environment;
  const named = (variables: object, isPlain: boolean) =>
    Object.keys(variables).map((name): [string, boolean] => [name, isPlain]);
  return [
    ...[...(app ? [app] : []), ...Object.values(accessories)].flatMap((owner) => [
      ...named(plainVariables(environment, owner.env), true),
      ...named(secretVariables(environment, owner), false),
    ]),
    ...(backups
      ? [
          ...named(plainVariables(environment, backups.env), true),
          ...named(repositorySecrets(backups), false),
        ]
      : []),
    ...named(alertSecrets(alerts), false),
  ];
}

/** Those that may hold a secret in any of the environment's containers. */
export function secretVariableNames(environment: Environment): string[] {
  const described = describedVariables(environment).flatMap(([name, isPlain]) => (isPlain ? [] : [name]));
  const urls = ["VALKEY_URL", "DATABASE_URL"].filter((name) => environment.app?.env[name] === undefined);
  return [...new Set([...secretNames(environment), ...described, ...KIT_SECRETS, ...urls])];
}

function resolved(environment: Environment, from: Reference): string {
  const own = ownSecretIn(from);
  if (own) return expression(secret(own));
  const [store, part] = storePartIn(from) ?? [];
  if (store && part) return CONNECTIONS[store](environment)[part] ?? "";
  return from === "url" ? environment.url : new URL(environment.url).hostname;
}
