/** A first reading of a dump's SQL: is it whole, and what must the superuser make before the app's role can load it? */
import { Failure } from "../../terminal/failure.ts";
import { printable } from "../../terminal/text.ts";
import { COPY, NAME, type Piece, readable, unquoted } from "./statements.ts";

export interface Survey {
  /** Of the server that it was dumped from, if it says. */
  readonly major: number;
  readonly schemas: ReadonlySet<string>;
  /** Each one's schema, by its name, in the dump's order. */
  readonly extensions: ReadonlyMap<string, string>;
  /** The roles that its policies name. */
  readonly roles: ReadonlySet<string>;
}

const SCHEMA = new RegExp(`^CREATE SCHEMA (?:IF NOT EXISTS )?(${NAME})`);
const EXTENSION = new RegExp(`^CREATE EXTENSION (?:IF NOT EXISTS )?(${NAME})(?: WITH SCHEMA (${NAME}))?`);
const POLICY = new RegExp(
  String.raw`^CREATE POLICY ${NAME} ON ${NAME}\.${NAME}(?: AS \w+)?(?: FOR \w+)? TO (${NAME}(?:, ${NAME})*)`,
);
const MARK = /^-- PostgreSQL database (cluster )?dump( complete)?\s*$/;

export async function surveyOf(name: string, pieces: AsyncIterable<Piece>): Promise<Survey> {
  const survey = { major: 0, schemas: new Set<string>(), extensions: new Map(), roles: new Set<string>() };
  const cutShort = new Failure(
    `${name} is cut short, or is not from pg_dump: it lacks the closing line "-- PostgreSQL database dump complete". Fetch it again, or dump the database again.`,
  );
  /** Whether a database's dump, and a cluster's around it, have begun and not ended. */
  const open = { database: false, cluster: false };
  let hasEnded = false;
  let connection = "";
  const withTables = new Set<string>();

  for await (const { kind, text } of pieces) {
    if (kind === "unfinished") throw cutShort;
    if (text.includes("\0")) throw new Failure(`${name} is damaged: it holds a zero byte. Fetch it again.`);
    if (kind === "comment") {
      survey.major ||= Number(/^-- Dumped from database version (\d+)/.exec(text)?.[1] ?? 0);
      const mark = MARK.exec(text);
      if (!mark) continue;
      const level = mark[1] ? "cluster" : "database";
      hasEnded = mark[2] !== undefined;
      if (open[level] && !hasEnded) throw cutShort;
      open[level] = !hasEnded;
    } else if (kind === "command") {
      if (/^\\c(onnect)? /.test(text)) connection = readable(text.replace(/^\S+ /, ""));
      else if (!/^\\((un)?restrict|encoding) /.test(text))
        throw new Failure(
          `${name} holds psql's command ${printable(text.split(" ")[0] ?? "")}, which pg_dump does not write and an import does not run. Remove that line.`,
        );
    } else if (kind === "statement") {
      // Supabase's own program adds this after the end.
      if (text !== "RESET ALL;") hasEnded = false;
      if (/^COPY .* FROM stdin\b/is.test(text) && !COPY.test(text))
        throw new Failure(
          `${name} has a COPY that is not as pg_dump writes it (${printable(readable(text.slice(0, 80)))}). Dump the database again.`,
        );
      if (/^CREATE (UNLOGGED )?TABLE /.test(text)) withTables.add(connection);
      const [, schema] = SCHEMA.exec(text) ?? [];
      if (schema) survey.schemas.add(unquoted(schema));
      const [, extension, home = "public"] = EXTENSION.exec(text) ?? [];
      if (extension) survey.extensions.set(unquoted(extension), unquoted(home));
      for (const role of POLICY.exec(text)?.[1]?.match(new RegExp(NAME, "g")) ?? [])
        if (role !== "PUBLIC") survey.roles.add(unquoted(role));
    }
  }

  if (!hasEnded || open.database || open.cluster) throw cutShort;
  if (withTables.size === 0)
    throw new Failure(
      `${name} creates no table. Name the app's own database, and dump it without --data-only.`,
    );
  if (withTables.size > 1)
    throw new Failure(
      `${name} holds several databases (${printable([...withTables].join(", "))}), and the app has one. Dump that one with pg_dump.`,
    );
  if (survey.extensions.has("timescaledb"))
    throw new Failure(
      `${name} has TimescaleDB, whose dumps only a superuser can load. Move its tables as TimescaleDB's own guide says.`,
    );
  return survey;
}
