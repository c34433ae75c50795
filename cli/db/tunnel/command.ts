import { type Command, InvalidArgumentError } from "commander";

export function register(db: Command): void {
  db.command("tunnel <environment>")
    .description("Give a Postgres client a read-only URL on 127.0.0.1, until Ctrl-C")
    .option("--write", "give it the app's rights")
    .option("--port <number>", "the port on this machine; default: a free one", portNumber)
    .option("--database <name>", 'one that "firsthop restore --into" has made; default: the app\'s')
    .option("--json", "print the URL and its parts as one line of JSON")
    .action(async (id, options) => (await import("./run.ts")).runTunnel(id, options));
}

function portNumber(text: string): number {
  const port = /^\d+$/.test(text) ? Number(text) : 0;
  if (port < 1 || port > 65535) throw new InvalidArgumentError("Give a number from 1 to 65535.");
  return port;
}
