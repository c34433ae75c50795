/** The variables that an app lists in its example .env file. */
import { readFileSync } from "node:fs";
import { ownVariableName } from "../../../stacks/description/values.ts";
import { readDotenv } from "../../../stacks/secrets/dotenv.ts";
import { firstFile } from "./app.ts";

export interface Variables {
  readonly file?: string;
  /** These hold the app's own URL. */
  readonly urls: readonly string[];
  /** Those of them that a bundler writes into the browser's code. */
  readonly publicUrls: readonly string[];
  /** Only the team knows what these hold. */
  readonly others: readonly string[];
}

const OWN_URL = /(^|_)((BASE|APP|SITE|PUBLIC|AUTH)_URL|ORIGIN)$/;
const PUBLIC = /^(VITE|NEXT_PUBLIC|NUXT_PUBLIC|PUBLIC)_/;

export function readVariables(): Variables {
  const file = firstFile(".env.example", ".env.sample", ".env.template");
  const values = file ? readDotenv(readFileSync(file)).values : {};
  const names = Object.keys(values).filter(
    (name) => ownVariableName.safeParse(name).success && name !== "NODE_ENV",
  );
  const urls = names.filter(
    (name) => OWN_URL.test(name) && /^http:\/\/(localhost|127\.0\.0\.1)(:\d+)?\/?$/.test(values[name] ?? ""),
  );
  return {
    file,
    urls,
    publicUrls: urls.filter((name) => PUBLIC.test(name)),
    others: names.filter((name) => !urls.includes(name)),
  };
}
