/**
 * Runs a dump in the private server, logged in as the app's role. That role cannot reach a file, a program or another
 * role, and it owns what it makes. psql could, so it gets each statement in hex, and reads none of it as a command.
 */
import { Readable } from "node:stream";
import type Docker from "dockerode";
import { POSTGRES } from "../../../postgres/config.ts";
import { DRAINING } from "../../backups/restore/job.ts";
import { exec } from "../../host/engine/exec.ts";
import { Failure } from "../../terminal/failure.ts";
import { printable } from "../../terminal/text.ts";
import type { Selection } from "./selection.ts";
import type { Piece } from "./statements.ts";

export const AS_APP = [`--username=${POSTGRES.role}`, `--dbname=${POSTGRES.database}`];
const PSQL = ["psql", "--no-psqlrc", "-qAt", "--set=ON_ERROR_STOP=1", "--set=ECHO=errors", ...AS_APP];

/** The server or pg_restore refused a part of the dump. */
export class Refused extends Failure {}

/** Returns the output of the script's queries. */
export function psqlAsApp(
  server: Docker.Container,
  script: AsyncIterable<Buffer> | string[],
): Promise<string> {
  return run(server, PSQL, Readable.from(script, { objectMode: false }));
}

export async function run(
  server: Docker.Container,
  command: readonly string[],
  stdin?: Readable,
): Promise<string> {
  const { code, stdout, stderr } = await exec(
    server,
    stdin ? ["sh", "-c", DRAINING, "sh", ...command] : command,
    {
      stdin,
      // The container's own options are a superuser's.
      env: { PGOPTIONS: "" },
      timeoutMs: Infinity,
    },
  );
  if (code === 0) return stdout;
  // A statement is shown only up to its first value.
  const statement = /^STATEMENT: +([^'\n]{1,200})/m.exec(stderr)?.[1]?.replace(/[ (]+$/, "");
  const said = stderr.match(/^(ERROR|DETAIL|CONTEXT|pg_restore: error):.*/gm) ?? stderr.trim().split("\n");
  const lines = [
    statement ? `This statement of the dump failed: ${statement}` : "The dump did not load.",
    ...said,
  ];
  throw new Refused(lines.slice(0, 6).map(printable).join("\n"));
}

export async function* scriptOf(pieces: AsyncIterable<Piece>, selection: Selection): AsyncGenerator<Buffer> {
  yield Buffer.from("\\out /dev/null\n");
  let chosen: string | undefined;
  for await (const { kind, text } of pieces) {
    if (kind === "rows" && chosen) yield Buffer.from(text, "latin1");
    if (kind !== "statement") continue;
    chosen = selection.choose(text);
    if (!chosen) continue;
    const hex = Buffer.from(chosen, "latin1").toString("hex");
    yield Buffer.from(
      `${pathsFor(chosen)}SELECT pg_catalog.convert_from(pg_catalog.decode('${hex}', 'hex'), pg_catalog.pg_client_encoding()) \\gexec\n`,
    );
  }
  // psql would roll back an open transaction in silence.
  yield Buffer.from("COMMIT;\n");
}

/** Postgres runs these two with an empty search_path. relax.sql says what that breaks. */
function pathsFor(statement: string): string {
  if (/^CREATE (UNIQUE )?INDEX /.test(statement)) return "CALL firsthop_restore.lend_paths('i');\n";
  return statement.startsWith("REFRESH ") ? "CALL firsthop_restore.lend_paths('isv');\n" : "";
}
