/**
 * What a build gets of the app's variables. A Dockerfile cannot declare names that are added after it was written, so
 * two arguments each hold a shell command that exports many. A Dockerfile that declares neither is given neither.
 */
import { readFileSync } from "node:fs";
import { dockerfileOf } from "../checkout/build-context.ts";
import { plainVariables, secretVariables } from "../components/variables.ts";
import type { Build } from "../description/app-settings.ts";
import type { Environment } from "../description/environment.ts";
import { referencesIn } from "../description/references.ts";
import { variableName } from "../description/values.ts";
import { isSecretVariable } from "../invariants/secrets.ts";
import { literal, parseTemplate } from "../terraform/templates.ts";

/** The variables that a bundler writes into the browser's code. */
export const PUBLIC_ENV = "FIRSTHOP_PUBLIC_ENV";
/** The others, with a stand-in for each secret, for a build that loads the app's code. */
export const SERVER_ENV = "FIRSTHOP_SERVER_ENV";
/** A shell variable that the Dockerfile sets to random text. It is part of each stand-in. */
export const STAND_IN = "STAND_IN";

export const PUBLIC_NAME = /^((NEXT|NUXT|EXPO)_PUBLIC|PUBLIC|VITE|REACT_APP|VUE_APP|GATSBY)_/;
export const URL_NAME = /(^|_)(URL|URI|DSN|ENDPOINT)$/;
export const NO_POSTGRES = "postgres://no-database-in-a-build.invalid/app";

const STORE_STAND_INS: Readonly<Record<string, string>> = {
  "postgres.url": NO_POSTGRES,
  "valkey.url": "redis://no-valkey-in-a-build.invalid:6379",
};

/** These would steer the build's own programs. */
const RUN_TIME_ONLY =
  /^(PATH|HOME|TMPDIR|CI|STAND_IN|NODE_(ENV|OPTIONS|PATH|EXTRA_CA_CERTS)|(LD|NPM_CONFIG|FIRSTHOP)_\w+|\w+_PROXY)$/i;

/** Templates for all of the build's arguments. Those in `build.args` win over `app.env`. */
export function buildArguments(environment: Environment, build: Build): Record<string, string> {
  const { env = {}, secrets = [] } = environment.app ?? {};
  const args = plainVariables(environment, build.args);
  const overrides = Object.entries(args).filter(([name]) => name in env || PUBLIC_NAME.test(name));
  const written = Object.entries({ ...plainVariables(environment, env), ...Object.fromEntries(overrides) })
    .map(([name, template]) => ({ name, text: parseTemplate(template).text }))
    .filter(({ name }) => isForBuild(name));
  const plain = written.filter(({ name, text }) => !isSecretVariable(name, text));
  const hidden = [
    ...Object.keys(secretVariables(environment, { env, secrets })).filter(isForBuild),
    ...written.filter((each) => !plain.includes(each)).map(({ name }) => name),
  ];
  const forBrowser = plain.filter(({ name }) => PUBLIC_NAME.test(name));
  const forServer = [
    ...plain.filter((each) => !forBrowser.includes(each)),
    { name: "BETTER_AUTH_URL", text: environment.url },
  ];
  const references = new Map(referencesIn(env));
  // Nuxt makes what its build sees the default of a NUXT_ variable, and needs none of them to build.
  const standIns = hidden
    .filter((name) => !name.startsWith("NUXT_"))
    .map((name) => `${name}="${STORE_STAND_INS[references.get(name) ?? ""] ?? standIn(name)}"`);
  const offered: [string, string][] = [
    ...forBrowser.map(({ name, text }): [string, string] => [name, text]),
    [PUBLIC_ENV, exporting(forBrowser.map(assignment))],
    [SERVER_ENV, exporting([...forServer.map(assignment), ...standIns])],
  ];
  const declared = declaredArguments(build);
  const taken = offered.filter(([name]) => declared.has(name)).map(([name, text]) => [name, literal(text)]);
  return { ...Object.fromEntries(taken), ...args };
}

/** For between a shell's double quotes. It passes the usual validators: long enough, and a URL where the name says so. */
export function standIn(name: string): string {
  return `${URL_NAME.test(name) ? "https://stand-in.invalid/" : ""}$${STAND_IN}-${name}`;
}

function isForBuild(name: string): boolean {
  return variableName.safeParse(name).success && !RUN_TIME_ONLY.test(name);
}

function assignment({ name, text }: { readonly name: string; readonly text: string }): string {
  return `${name}='${text.replaceAll("'", "'\\''")}'`;
}

/** Sorted, so that the order in the description starts no build. */
function exporting(assignments: readonly string[]): string {
  return assignments.length > 0 ? `export ${assignments.toSorted().join(" ")}` : "";
}

function declaredArguments(build: Build): Set<string> {
  const text = readFileSync(dockerfileOf(build), "utf8").replace(/\\\r?\n/g, " ");
  const words = [...text.matchAll(/^\s*ARG\s+(.*)/gim)].flatMap(([, rest = ""]) => rest.split(/\s+/));
  return new Set(words.map((word) => word.replace(/=.*/, "")));
}
