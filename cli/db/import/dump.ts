/** The two formats, behind one face. The schema of either is read as SQL, so that one selection serves both. */
import { Writable } from "node:stream";
import type Docker from "dockerode";
import type { Database } from "../../backups/restore/postgres/database.ts";
import { exec } from "../../host/engine/exec.ts";
import { Failure } from "../../terminal/failure.ts";
import { printable } from "../../terminal/text.ts";
import type { DumpFile } from "./file.ts";
import type { Selection } from "./selection.ts";
import { AS_APP, psqlAsApp, run, scriptOf } from "./session.ts";
import { piecesOf } from "./statements.ts";
import { type Survey, surveyOf } from "./survey.ts";

const PG_RESTORE = ["pg_restore", "--format=custom", "--no-owner", "--no-acl", "--no-tablespaces"];

export interface Dump {
  readonly survey: Survey;
  load(selection: Selection): Promise<void>;
}

export function readPlain(server: Docker.Container, file: DumpFile, survey: Survey): Dump {
  return {
    survey,
    async load(selection) {
      await psqlAsApp(server, scriptOf(piecesOf(file.read("Loading the dump")), selection));
    },
  };
}

/** For a file in the custom format, in the server's container. Its rows do not leave the host. */
export async function readArchive(
  server: Docker.Container,
  database: Database,
  name: string,
  file: string,
): Promise<Dump> {
  const print = async (...options: string[]) => {
    const chunks: Buffer[] = [];
    const stdout = new Writable({
      write(chunk, _encoding, done) {
        chunks.push(chunk);
        done();
      },
    });
    const { code, stderr } = await exec(server, [...PG_RESTORE, ...options, file], {
      stdout,
      timeoutMs: Infinity,
    });
    if (code === 0) return chunks;
    const fix = stderr.includes("unsupported version")
      ? "It is from a newer pg_dump than the host's Postgres has. Dump it with --format=plain, or import from the database's URL."
      : "It is cut short or damaged. Fetch it again.";
    throw new Failure(`${name} cannot be read (${printable(stderr.trim())}). ${fix}`);
  };
  // --create adds the database's settings.
  const before = await print("--file=-", "--section=pre-data", "--create");
  const after = await print("--file=-", "--section=post-data");
  const contents = Buffer.concat(await print("--list")).toString();
  return {
    survey: await surveyOf(name, piecesOf([...before, ...after])),
    async load(selection) {
      console.error("Loading the dump");
      await psqlAsApp(server, scriptOf(piecesOf(before), selection));
      for (const [, schema = "", table] of contents.matchAll(/^\d+; \d+ \d+ TABLE DATA (\S+) (\S+)/gm))
        if (selection.schemas.has(schema)) selection.leaveOutOf(schema, table);
      const excluded = [...selection.schemas.keys()].map((schema) => `--exclude-schema=${schema}`);
      await database.sql("CALL firsthop_restore.give_paths('isv')");
      await run(server, [...PG_RESTORE, "--section=data", "--exit-on-error", ...excluded, ...AS_APP, file]);
      await database.sql("CALL firsthop_restore.take_paths('sv')");
      await psqlAsApp(server, scriptOf(piecesOf(after), selection));
    },
  };
}
