import type { Command } from "commander";
import type { ShipOptions } from "../../ship/session.ts";

export function register(db: Command): void {
  db.command("upgrade")
    .description(
      "Move Postgres to the major version of postgres.image. The site is down while the data is copied.",
    )
    .argument("<env>", "the environment")
    .option("--undo [id]", "go back to the version and the data from before the last upgrade")
    .option("-y, --yes", "do not ask")
    .option("--verbose", "also print Terraform's own text")
    .option("--json", "print events as JSON, one a line")
    .action(async (id: string, options: ShipOptions & { undo?: true | string }) => {
      const session = new (await import("../../ship/session.ts")).Session(options);
      await session.run(async () => (await import("./plan.ts")).upgrade(session, id, options.undo));
    });
}
