/**
 * A backup cannot know who has signed out since it was taken, and on a new host nothing else does.
 * So a restore keeps no session at all, and no one-time token.
 */

/** Where Better Auth's Redis storage and firsthop's plugin keep sessions. */
export const SESSION_KEYS = "better-auth:*";

export interface Table {
  /** Quoted for SQL, with its schema. */
  readonly sql: string;
  readonly schema: string;
  readonly name: string;
  readonly columns: readonly string[];
}

/** Apps rename Better Auth's tables, and ORMs respell its columns. */
const plain = (name: string) => name.toLowerCase().replaceAll("_", "");

function has({ columns }: Table, ...wanted: string[]): boolean {
  return wanted.every((column) => columns.map(plain).includes(column));
}

function holdsSessions(table: Table): boolean {
  return (
    has(table, "token", "userid", "expiresat") &&
    (/sessions?$/.test(plain(table.name)) || has(table, "ipaddress", "useragent"))
  );
}

function holdsOneTimeTokens(table: Table): boolean {
  return has(table, "identifier", "value", "expiresat") && /verifications?$/.test(plain(table.name));
}

/** The tables to empty, or why that cannot be told. `named` are the operator's own additions. */
export function tablesToEmpty(tables: readonly Table[], named: readonly string[]): Table[] | string {
  const isCalled = (name: string) => (table: Table) =>
    [table.name, `${table.schema}.${table.name}`].includes(name);
  const unknown = named.find((name) => !tables.some(isCalled(name)));
  if (unknown !== undefined)
    return `--empty-table names "${unknown}", and the backup has only: ${tables.map(({ name }) => name).join(", ")}.`;

  const usesPlugin = tables.some(({ name }) => /^sessionchanges?$/.test(plain(name)));
  if (usesPlugin && named.length === 0 && !tables.some(holdsSessions))
    return "The backup is of a Better Auth app, but no table looks like its sessions. Name it with --empty-table.";
  return tables.filter(
    (table) =>
      holdsSessions(table) || holdsOneTimeTokens(table) || named.some((name) => isCalled(name)(table)),
  );
}
