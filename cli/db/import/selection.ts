/**
 * Chooses which of a dump's statements to run, and remembers the others for the report. It is no guard: what it lets
 * through runs with the rights of the app's role.
 */
import { POSTGRES } from "../../../postgres/config.ts";
import { providerSchemas } from "./providers.ts";
import { NAME, unquoted } from "./statements.ts";
import type { Survey } from "./survey.ts";

const pattern = (...choices: string[]) => new RegExp(`^(?:${choices.join("|")})`);

/** Owners, rights and places on the old server, and what the import does in its own way. */
const PASSED_OVER = pattern(
  `ALTER .* OWNER TO ${NAME};$`,
  "GRANT |REVOKE |ALTER DEFAULT PRIVILEGES ",
  "(?:RE)?SET (?:SESSION AUTHORIZATION|ROLE|default_tablespace)\\b",
  "(?:CREATE|ALTER|DROP|COMMENT ON) (?:ROLE|DATABASE|TABLESPACE|EXTENSION) ",
  "(?:ALTER|COMMENT ON) (?:EVENT TRIGGER|PUBLICATION|SUBSCRIPTION) ",
  "UPDATE pg_catalog\\.pg_database ",
  "SELECT pg_catalog\\.(?:lo_unlink\\(|set_config\\('search_path', '')",
  "SELECT \\* FROM pg_catalog\\.pg_restore_\\w+_stats\\(",
);

/** What --clean writes ahead of the first object. */
const CLEANING = /^(DROP |ALTER (FOREIGN )?TABLE |CREATE OR REPLACE VIEW )/;

/** Each pattern captures a name. */
const LEFT_OUT: readonly (readonly [RegExp, what: string])[] = [
  [pattern(`CREATE EVENT TRIGGER (${NAME})`), "event triggers, which only a superuser can have"],
  [pattern(`CREATE (?:PUBLICATION|SUBSCRIPTION) (${NAME})`), "replication to and from the old server"],
  [pattern(`CREATE USER MAPPING FOR ${NAME} SERVER (${NAME})`), "the old roles' logins to foreign servers"],
  [pattern("SECURITY LABEL FOR \\S+ ON (.*?) IS "), "security labels, which need the old server's modules"],
  [pattern(`ALTER DATABASE ${NAME} SET (${NAME})`), "database settings, which belong in postgres.parameters"],
];

/** These change what the app's queries mean. */
const KEPT_SETTING = pattern(`ALTER DATABASE ${NAME} (SET "?(?:search_path|TimeZone|DateStyle)"? )`);
const SCHEMA = pattern(`(?:CREATE|COMMENT ON) SCHEMA (?:IF NOT EXISTS )?(${NAME})`);
/** pg_dump gives every object with its schema, and a statement's own object comes first. */
const OBJECT = pattern(
  `(?:SELECT pg_catalog\\.setval\\('|(?:${NAME} +)+?)(${NAME})\\.(${NAME})`,
  `CREATE (?:CONSTRAINT )?TRIGGER .*? ON (${NAME})\\.`,
);
const TRIGGER = pattern(
  `CREATE (?:OR REPLACE )?TRIGGER (${NAME}) .*? EXECUTE (?:FUNCTION|PROCEDURE) (${NAME})\\.`,
);
const ALL_TRIGGERS = /^ALTER TABLE .* (DIS|EN)ABLE TRIGGER ALL;$/;

export const counted = (count: number, noun: string) =>
  `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;

export class Selection {
  /** The schemas that are left out, each with the reason. */
  readonly schemas: ReadonlyMap<string, string>;
  readonly #leftOut = new Map<string, Set<string>>();
  #hasCreated = false;

  constructor(survey: Survey) {
    this.schemas = providerSchemas(survey);
  }

  /** What to run for a statement, if anything. */
  choose(statement: string): string | undefined {
    if (KEPT_SETTING.test(statement))
      return statement.replace(KEPT_SETTING, `ALTER DATABASE ${POSTGRES.database} $1`);
    for (const [kind, what] of LEFT_OUT) {
      const [, name] = kind.exec(statement) ?? [];
      if (name) return this.#leaveOut(what, unquoted(name));
    }
    if (PASSED_OVER.test(statement) || (!this.#hasCreated && CLEANING.test(statement))) return undefined;
    this.#hasCreated ||= statement.startsWith("CREATE ");

    const [, inSchema, object = "", triggerSchema] = OBJECT.exec(statement) ?? [];
    const schema = unquoted(SCHEMA.exec(statement)?.[1] ?? inSchema ?? triggerSchema ?? "");
    if (this.schemas.has(schema))
      return this.leaveOutOf(schema, /^(COPY|INSERT) /.test(statement) ? unquoted(object) : undefined);
    const [, trigger, called = ""] = TRIGGER.exec(statement) ?? [];
    if (trigger && this.schemas.has(unquoted(called)))
      return this.#leaveOut(`triggers that call into the schema ${unquoted(called)}`, unquoted(trigger));

    // Only a superuser can disable a foreign key's triggers, as --disable-triggers does.
    const [, switched] = ALL_TRIGGERS.exec(statement) ?? [];
    if (switched) return `SET session_replication_role = ${switched === "DIS" ? "replica" : "origin"};`;
    return statement.replace(/^CREATE SCHEMA (?!IF NOT EXISTS )/, "CREATE SCHEMA IF NOT EXISTS ");
  }

  /** Notes that one of `schemas` was in the dump, and a table of it whose rows were. */
  leaveOutOf(schema: string, table?: string): undefined {
    return this.#leaveOut(
      `the schema ${schema}, ${this.schemas.get(schema)}`,
      table && `the rows of ${table}`,
    );
  }

  get leftOut(): string[] {
    return [...this.#leftOut].map(([what, names]) =>
      names.size > 0 ? `${what}: ${[...names].join(", ")}` : what,
    );
  }

  #leaveOut(what: string, name?: string): undefined {
    const names = this.#leftOut.get(what) ?? new Set();
    this.#leftOut.set(what, name ? names.add(name) : names);
  }
}
