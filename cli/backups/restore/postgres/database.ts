/** Loads one dump into the private server, under its own name and with its own settings and rights. */

import { Readable } from "node:stream";
import type Docker from "dockerode";
import { databaseUrl } from "../../../../postgres/dump.ts";
import { aroundRestore } from "../../../../postgres/extensions.ts";
import { NO_SESSION_LIMITS } from "../../../../postgres/parameters.ts";
import { readScript } from "../../../../stacks/scripts.ts";
import { exec, execOrFail } from "../../../host/engine/exec.ts";
import { runSql } from "../../../host/psql.ts";
import { Failure } from "../../../terminal/failure.ts";

/** The dump's own settings for its database and roles must not apply to the sessions that load it. */
export const SESSION_OPTIONS = [
  "role=none",
  "search_path=pg_catalog",
  "default_transaction_read_only=off",
  ...NO_SESSION_LIMITS,
  "event_triggers=off",
]
  .map((setting) => `-c ${setting}`)
  .join(" ");

const DATABASE_ENTRY = /^\d+; \d+ \d+ (DATABASE|(ACL|COMMENT|SECURITY LABEL) - DATABASE) /;
const FAILED_ENTRY = /^pg_restore: from TOC entry (\d+); \d+ \d+ (.*)$/gm;

export const script = (name: string) => readScript(`cli/backups/restore/postgres/${name}`);

/** Text as a literal of SQL. psql reads nothing inside it as a variable or a command. */
export const quoted = (text: string) =>
  `convert_from(decode('${Buffer.from(text).toString("hex")}', 'hex'), 'UTF8')`;

export class Database {
  readonly #server: Docker.Container;
  readonly #name: string;
  readonly #file: string;

  /** `file` is the dump, in the server's container. */
  constructor(server: Docker.Container, name: string, file: string) {
    this.#server = server;
    this.#name = name;
    this.#file = file;
  }

  sql(text: string): Promise<string> {
    return runSql(this.#server, text, databaseUrl(this.#name));
  }

  /** Makes it, empty. */
  async create(): Promise<void> {
    const drop = `SELECT format('DROP DATABASE IF EXISTS %I', ${quoted(this.#name)}) \\gexec`;
    await runSql(this.#server, drop, "template1");
    const entries = (await this.#run(["--list", "--create"]))
      .split("\n")
      .filter((line) => DATABASE_ENTRY.test(line));
    await this.#runEntries(entries, ["--create", "--exit-on-error", "--dbname=template1"]);
  }

  /** Loads the schema and the rows, and leaves them relaxed until `finish`. Returns what came back incomplete. */
  async load(): Promise<string[]> {
    const into = `--dbname=${databaseUrl(this.#name)}`;
    await this.sql(script("relax.sql"));
    await this.#run(["--section=pre-data", "--exit-on-error", into], {
      env: { PGOPTIONS: `${SESSION_OPTIONS} -c event_triggers=on` },
    });
    await this.sql("CALL firsthop_restore.give_paths('sv'); CALL firsthop_restore.suspend_checks()");
    await this.#run(["--section=data", "--exit-on-error", into]);
    await this.sql("CALL firsthop_restore.take_paths('sv')");

    const command = this.#command(["--section=post-data", "--verbose", into]);
    const { code, stderr } = await exec(this.#server, command, { timeoutMs: Infinity });
    const failed = [...stderr.matchAll(FAILED_ENTRY)];
    if (code !== 0 && !(failed.length > 0 && stderr.includes("errors ignored on restore")))
      throw new Failure(`pg_restore exited with ${code}: ${stderr.trim().split("\n").slice(-5).join("\n")}`);
    const problems = [];
    for (const [, id, entry = ""] of failed) problems.push(...(await this.#retry(`${id};`, entry)));
    return problems;
  }

  /** For the app's database. The dump may be from before one of its `extensions` was listed. */
  async loadWith(extensions: readonly string[]): Promise<string[]> {
    const { before, after } = aroundRestore(extensions);
    await this.sql(before);
    const problems = await this.load();
    await this.sql(`SET search_path = public;\n${after}`);
    return problems;
  }

  async finish(): Promise<void> {
    await this.sql(`ANALYZE;\n${script("tighten.sql")}`);
    await execOrFail(this.#server, ["rm", this.#file], { timeoutMs: Infinity });
  }

  /**
   * A live database can hold rows that break a foreign key, as when a trigger skips a cascade, and a materialized view
   * whose query now fails. Any other entry is run again as it is, and throws its own error.
   */
  async #retry(id: string, entry: string): Promise<string[]> {
    const text = await this.#runEntries([id], ["--file=-"]);
    const [, view] = /^MATERIALIZED VIEW DATA (.*) \S+$/.exec(entry) ?? [];
    if (view)
      return [
        `The query of the materialized view ${view} fails on the restored rows, so the view is not populated. Mend it, and run REFRESH MATERIALIZED VIEW.`,
      ];
    const [, key] = /^FK CONSTRAINT (.*) \S+$/.exec(entry) ?? [];
    await this.sql(key ? text.replace(/(ADD CONSTRAINT .* FOREIGN KEY .*);$/m, "$1 NOT VALID;") : text);
    if (key)
      console.error(
        `Warning: the backup has rows that break the foreign key ${key}. They are back, and the key is NOT VALID, so it holds for new rows.`,
      );
    return [];
  }

  #command(options: readonly string[]): string[] {
    // A materialized view is filled as its owner, to whom a policy may apply.
    return ["pg_restore", "--no-tablespaces", "--enable-row-security", ...options, this.#file];
  }

  #run(
    options: readonly string[],
    more: { env?: Record<string, string>; stdin?: Readable } = {},
  ): Promise<string> {
    return execOrFail(this.#server, this.#command(options), { ...more, timeoutMs: Infinity });
  }

  /** For some lines of the dump's table of contents. */
  async #runEntries(entries: readonly string[], options: readonly string[]): Promise<string> {
    const stdin = Readable.from([`${entries.join("\n")}\n`]);
    await execOrFail(this.#server, ["sh", "-c", "cat >/tmp/entries"], { stdin });
    return this.#run(["--use-list=/tmp/entries", ...options]);
  }
}
