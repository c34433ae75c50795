/** Writes docs/commands.md from the commands' own help. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { program } from "../cli/program.ts";

export const PAGE = join(import.meta.dirname, "../docs/commands.md");

const INTRODUCTION = `# Commands

Run each as \`npx firsthop …\` in the project's folder. It exits with 0 if all is well, 1 if it could not do the job, and 2 if it did
the job and found something. All take \`--json\`. \`npm run docs\` writes this page from their help.
`;

/** Markdown would take these for markup. */
const plain = (text: string) => text.replace(/[<*]/g, "\\$&");

function sectionsOf(command: Command, above: readonly string[]): string[] {
  const words = [...above, command.name()];
  if (command.commands.length > 0) return command.commands.flatMap((each) => sectionsOf(each, words));
  const help = command.createHelp();
  const item = (term: string, text: string) => `- \`${term}\`: ${plain(text)}`;
  const items = [
    ...command.registeredArguments
      .filter((each) => each.description && !/^env(ironment)?$/.test(each.name()))
      .map((each) => item(each.name(), help.argumentDescription(each))),
    ...command.options
      .filter(({ long, hidden }) => long !== "--json" && !hidden)
      .map((option) => item(option.flags, help.optionDescription(option))),
  ];
  const usage = [...words, command.usage().replace("[options]", "").trim()].join(" ").trim();
  const summary = `\`${usage}\`: ${plain(command.description()).replace(/\.?$/, ".")}`;
  return [`## ${words.slice(1).join(" ")}\n\n${[summary, items.join("\n")].join("\n\n").trim()}\n`];
}

export const commandsPage = () => [INTRODUCTION, ...sectionsOf(program, [])].join("\n");

if (import.meta.main) writeFileSync(PAGE, commandsPage());
