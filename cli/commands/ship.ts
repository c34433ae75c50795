import type { Command } from "commander";
import { splitPreviewKey } from "../../stacks/previews/identity.ts";
import type { Session, ShipOptions } from "../ship/session.ts";

export function register(program: Command): void {
  const command = (usage: string, description: string) =>
    program
      .command(usage)
      .description(description)
      .option("--yes", "go ahead without asking")
      .option("--verbose", "also print Terraform's own text")
      .option("--json", "print events as JSON, one a line");

  command("deploy <environment>", "Show what would change, ask, and deploy it").action(shipping("deploy"));

  command("rollback <environment>", "Put back the previous good image, with no build and no migration")
    .argument("[release]", "a release, commit or image that `firsthop releases` lists")
    .action(async (id, name, options) => {
      const session = await open(options);
      await session.run(async () => (await import("../ship/rollback.ts")).rollback(session, id, name));
    });

  command("destroy <environment>", "Remove an environment; its data only with allowDataLoss").action(
    shipping("destroy"),
  );
}

async function open(options: ShipOptions): Promise<Session> {
  return new (await import("../ship/session.ts")).Session(options);
}

export function shipping(name: "deploy" | "destroy") {
  return async (id: string, options: ShipOptions) => {
    const session = await open(options);
    await session.run(async () => {
      const preview = splitPreviewKey(id);
      if (preview && name === "deploy") return (await import("../previews/up.ts")).up(session, id);
      if (preview) return (await import("../previews/down.ts")).down(session, preview.of, preview.id);
      // The project synthesizes while the Docker client loads.
      const [stack, commands] = await Promise.all([session.synthesize(id), import("../ship/deploy.ts")]);
      return commands[name](session, stack);
    });
  };
}
