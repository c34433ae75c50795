/** Commands that are made for a developer's own database, and lose data when each release runs them. */
import { existsSync, globSync, readFileSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import type { DataRisk } from "../../stacks/description/data-loss.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { packageManagerOf } from "../project/package-manager.ts";

export interface Danger {
  /** The words that gave it away. */
  readonly command: string;
  /** Completes "which …". */
  readonly effect: string;
}

type Script = readonly [name: string, line: string];

const SYNCS = "drops the tables and columns that the schema lacks";
const RESETS = "can empty the database";
const SEEDS = "writes sample data, and may delete what is there";

/** A tool's version, and its options before the command. */
const OPTIONS = String.raw`(?:@\S+|\S*\.c?js)?(?: +-\S+(?: +[^-\s]\S*)??)* +`;

/** These are unmistakable, also in a program's source. */
const COMMANDS: readonly (readonly [RegExp, string])[] = [
  [new RegExp(String.raw`\b(drizzle-kit${OPTIONS}|prisma${OPTIONS}db +)push\b`), SYNCS],
  [/--accept-data-loss|\.sync\(\{\s*(force|alter):\s*true/, SYNCS],
  [new RegExp(String.raw`\bprisma${OPTIONS}migrate +(dev|reset)\b|--force-reset`), RESETS],
  [new RegExp(String.raw`\bprisma${OPTIONS}db +seed\b`), SEEDS],
];

/** These mean something only in a command line. */
const WORDS: readonly (readonly [RegExp, string])[] = [
  [/\b(?<!supabase +)db[ :]push\b|\bschema:(sync|update)\b/, SYNCS],
  [
    /\b(migrat(e|ions?)|schema|db|database|dbmate)[ :](fresh|refresh|reset|drop|wipe|rollback|revert|undo|down)\b/,
    RESETS,
  ],
  [/\bmigrate dev\b|\bdropdb\b|\brm +[^&;|]*\.(db|sqlite3?)\b/, RESETS],
  [/\S*\b(reset|drop|wipe|truncate)([-_]?(db|database|tables))?\.([cm]?[jt]s|sh|sql)\b/i, RESETS],
  [/(?<!\S)(?!--no-|--skip-)\S*(?<![a-z])seed(s|er|ers)?(?![a-z])\S*/i, SEEDS],
];

const RUNNER = /\b(npm|pnpm|yarn|bun|turbo|nx|lerna|run-[sp]|npm-run-all2?|concurrently)\b|--run\b/;

/** Follows the line through the scripts that it runs from the working directory, and into the files that match `opens`. */
export function dangerIn(line: string, opens = /\.([cm]?[jt]s|sh)$/): Danger | undefined {
  const { own, others } = scriptsHere();
  const seen = new Set<Script>();
  const visit = (text: string, scripts: readonly Script[]): Danger | undefined => {
    const words = text.split(/[\s"'();&|]+/).map((word) => word.replace(/^(npm|pnpm|yarn):/, ""));
    const leavesPackage =
      /\b(turbo|nx|lerna|workspaces?|cd)\b| (-[FCrw]|--filter|--dir|--prefix|--cwd)\b/.test(text);
    const reachable = leavesPackage ? [...own, ...others] : scripts;
    const called = RUNNER.test(text)
      ? reachable.filter(([name]) => words.some((word) => runs(word, name)))
      : [];
    for (const script of called.filter((each) => !seen.has(each))) {
      seen.add(script);
      const danger = visit(script[1], reachable);
      if (danger) return danger;
    }
    const files = words.filter((word) => opens.test(word));
    return (
      matchIn(text, [...COMMANDS, ...WORDS]) ??
      files.map((file) => matchIn(codeOf(file), COMMANDS)).find((danger) => danger)
    );
  };
  return visit(line, own);
}

/** It has no name for `allowDataLoss`: a description that has such a command goes on deploying. */
export function migrationRisks({ app }: Environment): DataRisk[] {
  const danger = app?.migrate && dangerIn(app.migrate.join(" "));
  if (!danger) return [];
  return [
    {
      text: `\`app.migrate\` runs \`${danger.command.replaceAll("`", "")}\` at every release, which ${danger.effect}; use a command that only applies committed migration files, such as \`drizzle-kit migrate\` or \`prisma migrate deploy\``,
    },
  ];
}

function matchIn(text: string, patterns: typeof COMMANDS): Danger | undefined {
  for (const [pattern, effect] of patterns) {
    const command = pattern.exec(text)?.[0];
    if (command) return { command, effect };
  }
  return undefined;
}

/** A script's hooks run with it, and npm-run-all takes a star. */
function runs(word: string, name: string): boolean {
  if (word.includes(":*")) return name.startsWith(word.slice(0, word.indexOf("*")));
  return word !== "" && [word, `pre${word}`, `post${word}`].includes(name);
}

/** Without its comments, and with a list of words, as for `spawn`, joined into a line. */
function codeOf(file: string): string {
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return "";
  return readFileSync(file, "utf8")
    .replace(/^\s*(\/\/|\/?\*|#).*/gm, "")
    .replace(/["'],\s*\[?["']/g, " ");
}

function scriptsHere(): { own: Script[]; others: Script[] } {
  const manifest = "package.json";
  if (!existsSync(manifest)) return { own: [], others: [] };
  const { root, isWorkspace } = packageManagerOf(process.cwd());
  const exclude = (path: string) => basename(path) === "node_modules";
  const manifests = isWorkspace ? globSync("{,*/,*/*/}package.json", { cwd: root, exclude }) : [];
  return { own: scriptsIn(manifest), others: manifests.flatMap((file) => scriptsIn(join(root, file))) };
}

function scriptsIn(manifest: string): Script[] {
  try {
    return Object.entries(JSON.parse(readFileSync(manifest, "utf8").trimStart()).scripts ?? {});
  } catch {
    // No package manager can run a script of a manifest that is not JSON.
    return [];
  }
}
