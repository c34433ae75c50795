import type { Command } from "commander";
import { register as registerImport } from "./import/command.ts";
import { register as registerTunnel } from "./tunnel/command.ts";
import { register as registerUpgrade } from "./upgrade/command.ts";

export function register(program: Command): void {
  const db = program.command("db").description("Import into Postgres, connect a client, or upgrade it.");
  registerImport(db);
  registerTunnel(db);
  registerUpgrade(db);
}
