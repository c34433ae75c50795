import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { poll } from "../../cli/system/poll.ts";
import { freePort } from "./valkey.ts";

const NOBODY = 65534;
const isRoot = process.getuid() === 0;

// Postgres refuses to run as root. The one capability lets it read its own programs under root's home folder.
const dropRoot = [
  "setpriv",
  `--reuid=${NOBODY}`,
  `--regid=${NOBODY}`,
  "--clear-groups",
  "--securebits=+no_setuid_fixup",
  "--inh-caps=+dac_read_search",
  "--ambient-caps=+dac_read_search",
];

function unprivileged(...command) {
  const [program, ...args] = isRoot ? [...dropRoot, ...command] : command;
  return [program, args];
}

/** Runs one statement on a connection of its own, and returns the rows. */
export async function sql(url, text, values = []) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/** A real Postgres on a free loopback port. `lab/with-servers` puts its programs on PATH. */
export async function startPostgres() {
  const folder = mkdtempSync(join(tmpdir(), "firsthop-postgres-"));
  if (isRoot) chownSync(folder, NOBODY, NOBODY);
  const init = [
    "-D",
    folder,
    "-U",
    "postgres",
    "--auth=trust",
    "--no-sync",
    "--no-locale",
    "--encoding=UTF8",
  ];
  execFileSync(...unprivileged("initdb", ...init), { cwd: folder, stdio: "pipe" });

  const port = await freePort();
  const settings = ["listen_addresses=127.0.0.1", `port=${port}`, "unix_socket_directories=", "fsync=off"];
  const server = spawn(
    ...unprivileged("postgres", "-D", folder, ...settings.flatMap((setting) => ["-c", setting])),
    {
      cwd: folder,
      stdio: "ignore",
    },
  );
  const exited = once(server, "exit");
  const urlOf = (database) => `postgres://postgres@127.0.0.1:${port}/${database}`;
  const url = urlOf("postgres");
  const answers = () => sql(url, "select 1").then(Boolean, () => false);
  if (!(await poll(20_000, answers))) throw new Error(`Postgres did not start in ${folder}.`);

  return {
    port,
    url,
    /** Returns the URL of a new, empty database. */
    async createDatabase() {
      const name = `test_${randomUUID().replaceAll("-", "")}`;
      await sql(url, `create database ${name}`);
      return urlOf(name);
    },
    async close() {
      // SIGTERM lets clients that are closing finish. SIGINT would send each an error.
      server.kill("SIGTERM");
      const impatience = setTimeout(() => server.kill("SIGINT"), 2_000);
      await exited;
      clearTimeout(impatience);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
