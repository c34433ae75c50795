import { type Command, Option } from "commander";
import { previewKey } from "../../stacks/previews/identity.ts";
import { shipping } from "../commands/ship.ts";

export function register(program: Command): void {
  const preview = program
    .command("preview")
    .description("Short-lived copies of an environment, with empty stores");
  const command = (usage: string, description: string, job: "deploy" | "destroy") =>
    preview
      .command(`${usage} <environment> <id>`)
      .description(description)
      .addOption(new Option("--yes", "it asks nothing anyway").hideHelp())
      .option("--verbose", "also print Terraform's own text")
      .option("--json", "print events as JSON, one a line")
      .action((of: string, id: string, options) =>
        shipping(job)(previewKey(of, id.trim().toLowerCase()), { ...options, yes: true }),
      );

  command("up", "Make a preview, or release to it", "deploy");
  command("down", "Remove a preview, with its data and its state", "destroy");

  preview
    .command("list <environment>")
    .description("List an environment's previews")
    .option("--json", "print JSON")
    .action(async (of, options) => (await import("./list.ts")).list(of, options));
}
