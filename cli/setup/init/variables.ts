/** Sorts the variables that an app lists in its example .env file, or reads in its code. */
import type { Reference } from "../../../stacks/description/references.ts";
import { ownVariableName, secretName } from "../../../stacks/description/values.ts";
import { isSecretVariable } from "../../../stacks/invariants/secrets.ts";
import { PUBLIC_NAME } from "../../../stacks/resources/build-variables.ts";
import type { App } from "./app.ts";
import { DATABASE_NAME, type Database } from "./database.ts";
import type { Sources } from "./sources.ts";

type Value = string | { readonly from: Reference };

export interface Secret {
  readonly name: string;
  /** Whether only the app itself knows it, so that any random text will do. */
  readonly isRandom: boolean;
  /** What the example has for it. */
  readonly example?: string;
}

export interface Variables {
  readonly file?: string;
  /** Those whose value firsthop knows: the app's own URL, and the way to its stores. */
  readonly wired: Readonly<Record<string, Value>>;
  /** Plain settings, with the example's values. */
  readonly copied: Readonly<Record<string, string>>;
  /** Plain settings whose values only the team knows. */
  readonly unset: readonly string[];
  readonly secrets: readonly Secret[];
  /** Those that the code reads and the example lacks, which the app may not need. */
  readonly unlisted: readonly string[];
}

/** The image, the framework or another host sets these, or only tests use them. */
const NOT_THE_APPS =
  /^(NODE_\w+|HOST(NAME)?|CI|PATH|HOME|PWD|TZ|SKIP_ENV_VALIDATION|NEXT_(RUNTIME|PHASE|TELEMETRY_DISABLED)|(NEXT_PUBLIC_)?VERCEL(_\w+)?|(FIRSTHOP|FLY|RAILWAY|VITEST|PLAYWRIGHT)(_\w+)?)$|(^|_)(TEST|SHADOW)(_|$)/;
const OWN_URL = /^((BASE|APP|SITE|SERVER|PUBLIC|AUTH|NEXTAUTH|BETTER_AUTH)_)?URL$|^ORIGIN$/;
const MAYBE_OWN_URL = /(^|_)((BASE|APP|SITE|PUBLIC|AUTH)_URL|ORIGIN)$/;
const LOCAL_URL = /^https?:\/\/(?:localhost|127\.0\.0\.1)(?::(\d+))?\/?$/;
const POSTGRES_URL =
  /^(POSTGRES(QL)?|PG)_(\w+_)?(URL|URI|CONNECTION_STRING)(_\w+)?$|^(DIRECT_URL|DATABASE_URL_\w+)$/;
const OTHER_URL = /^(MONGO(DB)?|MYSQL)_UR[LI]$/;
const REDIS_URL = /^(REDIS|VALKEY|KV)_(URL|URI|CONNECTION_STRING)$/;
const PART = /^(DB_|DATABASE_|POSTGRES_|PG_?|REDIS_)(HOST|PORT|USER|PASS|NAME|DB|DATABASE)(?:NAME|WORD)?$/;
const PARTS = { HOST: "host", PORT: "port", USER: "user", PASS: "password" } as const;
const SECRET =
  /(^|_)(SECRETS?|PASSWORD|PASS|PASSPHRASE|TOKEN|KEY|APIKEY|SALT|CREDENTIALS|WEBHOOK(_URL)?)$|(^|_)SECRET_KEY_/;
const RANDOM =
  /^((NEXT_?)?AUTH|SESSION|COOKIE|CSRF|HONEYPOT|PAYLOAD|APP|JWT(_ACCESS|_REFRESH)?|(ACCESS|REFRESH)_TOKEN)_SECRET(_KEY)?$|^SECRET(_KEY(_BASE)?)?$|^(NUXT_)?SESSION_PASSWORD$/;
/** A value that asks to be replaced, refers to another, or holds only on a laptop. */
const NO_VALUE =
  /^$|\*\*|xxx|\.\.\.|[<[]|\$[{A-Z]|(\b|_)(your|my|todo|mock|here)(\b|_)|change.?(me|this)|replace|placeholder|example\.|localhost|127\.0\.0\.1/i;
/** A switch that an example turns on for development. */
const FOR_DEVELOPMENT =
  /(^|_)(DEBUG|DEV|MOCKS?|SKIP|DISABLED?|BYPASS|INSECURE|SECURE|SEED|RESET|SYNC(HRONIZE)?|DROP|ENV)(_|$)/;

/** `known` holds what the framework and the database have settled. */
export function sortVariables(
  { packages }: App,
  { example, exampleFile, read }: Sources,
  database: Database,
  known: Readonly<Record<string, Value>>,
): Variables {
  const wired = { ...known };
  const copied: Record<string, string> = {};
  const unset: string[] = [];
  const secrets: Secret[] = [];
  const unlisted: string[] = [];
  // Auth.js reads these itself, and refuses every request behind a proxy without them.
  const hasAuthJs = ["next-auth", "@auth/sveltekit", "@auth/express"].some((name) => packages.has(name));
  if (hasAuthJs) wired.AUTH_TRUST_HOST = "true";
  if (packages.has("next-auth")) wired.NEXTAUTH_URL = { from: "url" };
  const isOld = /^\D*[1-4]\./.test(packages.get("next-auth") ?? "");
  const implied = hasAuthJs ? { [isOld ? "NEXTAUTH_SECRET" : "AUTH_SECRET"]: "" } : {};
  // In the example's order, and with its values.
  const all = { ...example, ...implied, ...read, ...example };

  for (const [name, value] of Object.entries(all)) {
    const isGenerated =
      !ownVariableName.safeParse(name).success || (name === "DATABASE_URL" && database === "postgres");
    if (isGenerated || name in wired || NOT_THE_APPS.test(name)) continue;
    const isPublic = PUBLIC_NAME.test(name);
    const isListed = name in example;
    const from = isOwnUrl(name, value, example) ? "url" : storeReference(name, value, database);
    const isAddress = database === "other" && (DATABASE_NAME.test(name) || OTHER_URL.test(name));
    const isSecret = SECRET.test(name) || isSecretVariable(name, value) || /:\/\/[^/]*@/.test(value);
    if (from) wired[name] = { from };
    else if (RANDOM.test(name)) secrets.push({ name, isRandom: true });
    else if (!isListed && !isPublic && !isAddress) unlisted.push(...(value ? [] : [name]));
    else if (!isPublic && (isSecret || isAddress) && secretName.safeParse(name).success)
      secrets.push({ name, isRandom: false, example: value });
    else if (!isListed || isSecret || NO_VALUE.test(value) || FOR_DEVELOPMENT.test(name)) unset.push(name);
    else copied[name] = value;
  }
  return { file: exampleFile, wired, copied, unset, secrets, unlisted };
}

function isOwnUrl(name: string, value: string, example: Sources["example"]): boolean {
  const isCertain = [name, name.replace(PUBLIC_NAME, "")].some((each) => OWN_URL.test(each));
  const local = LOCAL_URL.exec(value);
  if (!local)
    return isCertain && !name.endsWith("SERVER_URL") && NO_VALUE.test(value) && !/\w\/\w/.test(value);
  // Another port is another server's, as in OLLAMA_BASE_URL.
  const isOwnPort = [undefined, example.PORT, "3000", "4321", "5173"].includes(local[1]);
  return isOwnPort ? isCertain || MAYBE_OWN_URL.test(name) : isCertain && !name.endsWith("SERVER_URL");
}

function storeReference(name: string, value: string, database: Database): Reference | undefined {
  if (PUBLIC_NAME.test(name) || /^https?:/.test(value)) return undefined;
  if (REDIS_URL.test(name) || /^rediss?:/.test(value)) return "valkey.url";
  const [, prefix, part = ""] = PART.exec(name) ?? [];
  const which = PARTS[part as keyof typeof PARTS] ?? "database";
  if (prefix === "REDIS_") return `valkey.${which}`;
  if (database !== "postgres") return undefined;
  if (prefix) return `postgres.${which}`;
  const isNamedSo = POSTGRES_URL.test(name) || /^(DATABASE|DB)_(UR[LI]|CONNECTION_STRING)$/.test(name);
  return isNamedSo || /^postgres(ql)?:/.test(value) ? "postgres.url" : undefined;
}
