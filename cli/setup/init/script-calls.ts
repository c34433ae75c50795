/** What a package manager's command line asks for. */
import { posix } from "node:path";
import type { App } from "./app.ts";
import { unquoted } from "./shell.ts";
import { memberAt } from "./workspace.ts";

/** A script of the package in `folder`, or else a program that runs there. */
export interface Call {
  readonly folder: string;
  readonly script?: string;
  /** The script's arguments, or the program with its own. */
  readonly words: readonly string[];
}

const SHORT_FORMS: Readonly<Record<string, string[]>> = { npx: ["npm", "exec"], bunx: ["bun", "x"] };
const QUIET = /^(-s|--silent|--if-present|-y|--yes|--no-install|--)$/;

/** Nothing, for another program, or for a command that is not certain to mean one script or program. */
export function callOf(app: App, from: string, [first = "", ...others]: readonly string[]): Call | undefined {
  const [manager = "", ...rest] = [...(SHORT_FORMS[first] ?? [first]), ...others];
  if (!["npm", "pnpm", "yarn", "bun", "turbo"].includes(manager)) return undefined;
  // These two read their options after the script's name too.
  const readsOn = manager === "npm" || manager === "turbo";
  let folder: string | undefined = manager === "turbo" ? undefined : from;
  let verb: string | undefined;
  const words: string[] = [];
  while (rest.length > 0) {
    if (words.length > 0 && (!readsOn || rest[0] === "--" || verb === "exec")) break;
    const word = rest.shift() as string;
    const [option = "", attached] = word.split(/=(.*)/s);
    const value = () => unquoted(attached ?? rest.shift() ?? "");
    if (manager === "pnpm" && /^(-w|--workspace-root)$/.test(word)) folder = ".";
    else if (manager === "yarn" && /^(-T|--top-level)$/.test(word)) folder = ".";
    else if (/^(-C|--dir|--prefix|--cwd)$/.test(option)) folder = posix.join(from, value(), ".");
    else if (/^(-F|--filter|-w|--workspace)$/.test(option) || (manager === "yarn" && word === "workspace")) {
      // A second filter means several packages.
      if (folder !== from && folder !== undefined) return undefined;
      folder = selected(app, from, value());
      if (!folder) return undefined;
    } else if (QUIET.test(word)) continue;
    else if (word.startsWith("-")) return undefined;
    else if (!verb && words.length === 0 && /^(run|run-script|exec|x)$/.test(word)) verb = word;
    else words.push(word);
  }
  const [name] = words;
  if (!name) return undefined;
  folder ??= onlyFolderWith(app, name);
  if (!folder) return undefined;
  const isProgram = verb === "exec" || verb === "x";
  if (isProgram || !Object.hasOwn(memberAt(app, folder)?.scripts ?? {}, name))
    return readsOn && !isProgram ? undefined : { folder, words: [...words, ...rest] };
  return { folder, script: name, words: [...words.slice(1), ...rest.slice(rest[0] === "--" ? 1 : 0)] };
}

/** By its name, its name without the scope, or its folder. */
function selected({ members }: App, from: string, selector: string): string | undefined {
  const folders = [from, "."].map((base) => posix.join(base, selector, "."));
  const found =
    members.find(({ name }) => name === selector) ??
    members.find(({ name, folder }) => name?.endsWith(`/${selector}`) || folders.includes(folder));
  return found?.folder;
}

/** Turborepo runs a task in each package that has it. */
function onlyFolderWith({ members }: App, script: string): string | undefined {
  const found = members.filter(({ folder, scripts }) => folder !== "." && Object.hasOwn(scripts, script));
  return found.length === 1 ? found[0]?.folder : undefined;
}
