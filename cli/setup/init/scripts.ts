/**
 * Follows a command line through package.json's scripts, to the programs that do the work. A container then needs no
 * package manager, which would write to its read-only file system and keep the stop signal from the app.
 */
import { posix } from "node:path";
import type { App } from "./app.ts";
import { isEnvFile, withoutLoader } from "./env-loaders.ts";
import { packagesWithProgram } from "./programs.ts";
import { callOf } from "./script-calls.ts";
import { isAssignment, isOneProgram, shellWord, stepsOf, unquoted } from "./shell.ts";
import { homeOf, memberAt, pathBetween } from "./workspace.ts";

export interface Command {
  /** From the workspace's root. */
  readonly folder: string;
  readonly words: readonly string[];
}

export interface Followed {
  /** To run in the folder where the first line would. */
  readonly line: string;
  readonly commands: readonly Command[];
  /** The .env files that were named on the way, from the workspace's root. */
  readonly envFiles: readonly string[];
}

interface Place {
  readonly folder: string;
  /** Whether nothing runs after it, so that it may take the shell's place. */
  readonly isLast: boolean;
  /** The scripts that led here. One that calls itself is not followed again. */
  readonly callers: readonly string[];
}

export function follow(app: App, line: string, folder = homeOf(app)): Followed {
  const commands: Command[] = [];
  const envFiles = new Set<string>();

  function followLine(text: string, place: Place): string {
    let { folder } = place;
    const steps = stepsOf(text).map(({ after, words }, index, all) => {
      const isLast = place.isLast && index === all.length - 1;
      const followed = followStep(words, { ...place, folder, isLast });
      if (words[0] === "cd" && words[1]) folder = posix.join(folder, unquoted(words[1]), ".");
      const parts = stepsOf(followed);
      const isChain = isLast && after !== "||" && parts.slice(1).every((part) => part.after === "&&");
      if (parts.length === 1 || all.length === 1 || isChain) return `${after} ${followed}`;
      return isLast ? `${after} { ${followed}; }` : `${after} (${followed})`;
    });
    return steps.join(" ").trim();
  }

  function followStep(all: readonly string[], place: Place): string {
    const { folder, isLast, callers } = place;
    for (const path of all.map((word) => unquoted(word.replace(/^-[\w-]+=/, ""))).filter(isEnvFile))
      envFiles.add(posix.join(folder, path));
    const start = all.findIndex((word) => !isAssignment(word));
    if (start < 0) return all.join(" ");
    const variables = all.slice(0, start);
    const words = all.slice(start);
    const loaded = withoutLoader(words);
    if (loaded) return followStep([...variables, ...loaded], place);
    if (/^(\.|source)$/.test(words[0] ?? "") && isEnvFile(unquoted(words[1] ?? ""))) return "true";

    const call = isOneProgram(words) ? callOf(app, folder, words) : undefined;
    const caller = `${call?.folder} ${call?.script} ${call?.words}`;
    const isInstalled =
      call && (call.script || packagesWithProgram(app, call.folder, call.words[0]).length > 0);
    if (call && isInstalled && !callers.includes(caller) && callers.length < 20) {
      const lines = call.script
        ? scriptLines(app, call.folder, call.script, call.words)
        : [call.words.join(" ")];
      const isOneStep = lines.length === 1 && stepsOf(lines[0] as string).length === 1;
      const exported = variables.length > 0 && !isOneStep ? [`export ${variables.join(" ")}`] : [];
      const moved = call.folder === folder ? [] : [`cd ${shellWord(pathBetween(folder, call.folder))}`];
      const inner = lines.map((each, index) => {
        const isFinal = index === lines.length - 1;
        const text = isOneStep ? [...variables, each].join(" ") : each;
        const next = { folder: call.folder, isLast: isLast && isFinal, callers: [...callers, caller] };
        const followed = followLine(text, next);
        const count = stepsOf(followed).length;
        if (!isFinal && count > 1) return `(${followed})`;
        const hasOthers = lines.length + exported.length + moved.length > 1;
        return hasOthers && /;|\|\|/.test(followed) ? `{ ${followed}; }` : followed;
      });
      return [...exported, ...moved, ...inner].join(" && ");
    }

    commands.push({ folder, words });
    if (!isLast || !isOneProgram(words)) return all.join(" ");
    return ["exec", ...(variables.length > 0 ? ["env"] : []), ...all].join(" ");
  }

  const followed = followLine(line, { folder, isLast: true, callers: [] });
  // A line of plain words runs with no shell at all.
  const plain = followed.replace(/^exec (?=[\w./=@:, -]+$)/, "");
  return { line: plain, commands, envFiles: [...envFiles].filter((path) => !path.startsWith("../")) };
}

/** A script with its arguments, between the scripts that its package manager runs before and after it. */
function scriptLines(app: App, folder: string, script: string, words: readonly string[]): string[] {
  const scripts = memberAt(app, folder)?.scripts ?? {};
  const line = [scripts[script], ...words].join(" ");
  const { name, version } = app.manager;
  if (name === "yarn" && !version?.startsWith("1.")) return [line];
  return [scripts[`pre${script}`], line, scripts[`post${script}`]].filter((each) => each !== undefined);
}
