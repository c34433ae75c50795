/** Programs that only load a .env file, or set variables, and then run another. */
import { posix } from "node:path";
import { unquoted } from "./shell.ts";

/** For each: its options that name a file, that set a variable, and that make no difference without a file. */
const LOADERS: Readonly<Record<string, { file?: RegExp; variable?: RegExp; idle?: RegExp }>> = {
  dotenv: { file: /^-e$/, variable: /^-v$/, idle: /^(-o|--override|--no-expand|-c)$/ },
  "dotenvx run": {
    file: /^(-f|--env-file)$/,
    variable: /^(-e|--env)$/,
    idle: /^(-o|--overload|-q|--quiet|--strict|--(ignore|convention)=.*)$/,
  },
  "env-cmd": { file: /^(-f|--file)$/, idle: /^(--silent|--fallback|--no-override)$/ },
  "cross-env": {},
};

/** Whether .dockerignore keeps this file out of the image. */
export function isEnvFile(path: string): boolean {
  return /^\.env(\.[\w.-]+)?$/.test(posix.basename(path));
}

/**
 * The command behind a loader. In a container the variables are set already, and not every loader passes the stop
 * signal on. Nothing, if the words start with no loader, or with one that has more to do.
 */
export function withoutLoader(words: readonly string[]): string[] | undefined {
  const found = Object.entries(LOADERS).find(([name]) => `${words.join(" ")} `.startsWith(`${name} `));
  if (!found) return undefined;
  const [name, { file, variable, idle }] = found;
  const rest = words.slice(name.split(" ").length);
  const variables: string[] = [];
  while (rest[0]?.startsWith("-")) {
    const option = rest.shift() as string;
    if (option === "--") break;
    // dotenv's "-c production" names the files .env.production and .env.production.local.
    if (option === "-c" && rest[1] === "--") rest.shift();
    if (idle?.test(option)) continue;
    const [flag = "", value = rest.shift() ?? ""] = option.split(/=(.*)/s);
    if (variable?.test(flag)) variables.push(value);
    else if (!(file?.test(flag) && isEnvFile(unquoted(value)))) return undefined;
  }
  return rest.length > 0 ? [...variables, ...rest] : undefined;
}
