/** Settings of the app and its accessories that cannot work together. */

import { posix } from "node:path";
import { assetConflicts } from "../assets/conflicts.ts";
import { SECRETS_DIRECTORY, TOOLS_DIRECTORY } from "../steps.ts";
import type { Accessory, Variables } from "./app-settings.ts";
import type { Problem } from "./problems.ts";
import { ownSecretIn, referencesIn, storePartIn } from "./references.ts";
import type { Environment } from "./schema.ts";

/** Host names on the app's networks, and what the commands call firsthop's own containers. */
const TAKEN_NAMES = /^(localhost|postgres|valkey|edge|app|tools|task|(worker|schedule|accessory)(-.*)?)$/;
const MOUNTED_BY_OTHERS = [TOOLS_DIRECTORY, SECRETS_DIRECTORY, "/proc", "/sys", "/dev"];

export function* appConflicts(environment: Environment): Generator<Problem> {
  const { app, accessories } = environment;
  if (!app) return;
  if (app.image && app.build) {
    yield { path: "app.build", message: "app.image is set too. Keep one of them." };
  }
  yield* containerConflicts(environment, "app", app);
  yield* databaseUrlConflicts(environment);
  yield* assetConflicts(environment);
  yield* referenceConflicts(environment, "app.build.args", app.build?.args ?? {});
  for (const [name, accessory] of Object.entries(accessories)) {
    yield* containerConflicts(environment, `accessories.${name}`, accessory);
    yield* accessoryConflicts(environment, name, accessory);
  }
}

function* databaseUrlConflicts({ accessories, app, postgres, previews }: Environment): Generator<Problem> {
  if (postgres === false && !previews?.postgres) return;
  const owners = Object.entries({
    app,
    "app.build": app?.build && { env: {}, secrets: app.build.secrets },
    previews,
    ...Object.fromEntries(Object.entries(accessories).map(([name, each]) => [`accessories.${name}`, each])),
  });
  for (const [owner, settings] of owners) {
    const { env = {}, secrets = [] } = settings || {};
    const uses = [
      ...Object.keys(env).map((name) => [`env.${name}`, name]),
      ...referencesIn(env).map(([name, from]) => [`env.${name}`, ownSecretIn(from)]),
      ...secrets.map((name, index) => [`secrets.${index}`, name]),
    ];
    for (const [key, name] of uses.filter(([, each]) => each?.toUpperCase() === "DATABASE_URL")) {
      yield {
        path: `${owner}.${key}`,
        message: `"${name}" is a name that firsthop generates for Postgres. Remove it, or set postgres: false if the app has another database.`,
      };
    }
  }
}

function* containerConflicts(
  environment: Environment,
  owner: string,
  { env, secrets, volumes, writable }: Pick<Accessory, "env" | "secrets" | "volumes" | "writable">,
): Generator<Problem> {
  for (const name of secrets.filter((secret) => env[secret] !== undefined)) {
    yield {
      path: `${owner}.env.${name}`,
      message: `${name} is in ${owner}.secrets too. Keep it in one of them.`,
    };
  }
  yield* referenceConflicts(environment, `${owner}.env`, env);

  const isWithin = (inner: string, outer: string) => `${inner}/`.startsWith(`${outer}/`);
  for (const [name, target] of Object.entries(volumes)) {
    const refuse = (message: string) => ({
      path: `${owner}.volumes.${name}`,
      message: `"${target}" ${message}`,
    });
    const other = Object.keys(volumes).find((each) => each !== name && isWithin(target, volumes[each] ?? ""));
    const reserved = MOUNTED_BY_OTHERS.find((each) => isWithin(target, each) || isWithin(each, target));
    if (posix.normalize(target) !== target) yield refuse("has a dot for a folder. Write the path out.");
    else if (other) yield refuse(`is in the volume ${other} already. Keep one of them.`);
    else if (reserved) yield refuse(`overlaps ${reserved}, which is not the image's. Use another folder.`);
    else if (["/tmp", ...writable].includes(target))
      yield refuse(`is in memory, as /tmp and ${owner}.writable are. Keep it in one place.`);
  }
}

function* referenceConflicts(
  environment: Environment,
  owner: string,
  variables: Variables,
): Generator<Problem> {
  for (const [name, from] of referencesIn(variables)) {
    const [store, part] = storePartIn(from) ?? [];
    const refuse = (message: string) => ({ path: `${owner}.${name}`, message: `"${from}" ${message}` });
    if (store && environment[store] === false)
      yield refuse(`needs ${store}, which is false. Remove one of them.`);
    if (store && environment[store] === "external" && part !== "url") {
      yield refuse(
        `is not known of an external store, only "${store}.url" is. Write the value out, or make it a secret.`,
      );
    }
  }
}

function* accessoryConflicts(
  environment: Environment,
  name: string,
  { port, healthPath, healthCommand, stores, outbound, env }: Accessory,
): Generator<Problem> {
  const path = `accessories.${name}`;
  if (TAKEN_NAMES.test(name)) {
    yield { path, message: `"${name}" is a name that firsthop uses for its own containers. Choose another.` };
  }
  if (healthPath && healthCommand) {
    yield { path: `${path}.healthCommand`, message: "healthPath is set too. Keep one of them." };
  } else if (healthPath && !port) {
    yield { path: `${path}.port`, message: "healthPath needs it. Name the port that the server listens on." };
  }
  for (const [variable, from] of referencesIn(env)) {
    const [store] = storePartIn(from) ?? [];
    const isExternal = store && environment[store] === "external";
    if (!store || (isExternal ? outbound : stores !== false)) continue;
    yield {
      path: `${path}.${isExternal ? "outbound" : "stores"}`,
      message: `false keeps it from ${store}, which env.${variable} refers to. Turn it on, or remove the variable.`,
    };
  }
}
