import type { Command } from "commander";

export function register(db: Command): void {
  db.command("upgrade");
}
