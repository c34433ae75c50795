/**
 * A backup cannot know who has signed out since it was taken, and on a new host nothing else does. So a restore ends
 * every session and one-time token. Their rows stay, because the app's own tables may refer to them.
 */

/** Where Better Auth's Redis storage and firsthop's plugin keep sessions. */
export const SESSION_KEYS = "better-auth:*";

export interface Column {
  readonly name: string;
  /** Quoted for SQL. */
  readonly sql: string;
  readonly type: string;
  /** The table that its foreign key names. */
  readonly refersTo: string | null;
  /** Whether another table has a foreign key to it. */
  readonly isReferredTo: boolean;
}

export interface Table {
  /** Quoted for SQL, with its schema. */
  readonly sql: string;
  readonly schema: string;
  readonly name: string;
  readonly isPartition: boolean;
  readonly columns: readonly Column[];
}

export interface SignOut {
  readonly table: Table;
  readonly statement: string;
}

/** Apps rename Better Auth's tables, and ORMs respell its columns. */
const plain = (name: string) => name.toLowerCase().replaceAll("_", "");
const singular = ({ name }: Table) => plain(name).replace(/s$/, "");
const columnOf = (table: Table, wanted: string) => table.columns.find(({ name }) => plain(name) === wanted);
const has = (table: Table, ...wanted: string[]) => wanted.every((name) => columnOf(table, name));
const isTime = ({ type }: Column) => type.startsWith("timestamp");

/**
 * Other tables can have a session's columns, so Better Auth's are found by their company: each installation has a table
 * of accounts, and beside it one of sessions and one of verifications. `unclear` holds those that cannot be told apart.
 */
function betterAuthTables(tables: readonly Table[]): {
  sessions: Table[];
  tokens: Table[];
  unclear: Table[];
} {
  const found = { sessions: [] as Table[], tokens: [] as Table[], unclear: [] as Table[] };
  for (const account of tables.filter((table) => has(table, "accountid", "providerid", "userid"))) {
    const beside = tables.filter(({ schema }) => schema === account.schema);
    const named = (candidates: Table[], model: string) =>
      [singular(account).replace("account", model), model]
        .map((name) => candidates.filter((table) => singular(table) === name))
        .find((matches) => matches.length > 0);
    const users = columnOf(account, "userid")?.refersTo;
    const alike = beside.filter((table) => {
      const own = columnOf(table, "userid")?.refersTo;
      return (
        has(table, "token", "userid", "expiresat", "ipaddress", "useragent") &&
        (!own || !users || own === users)
      );
    });
    const sessions = named(alike, "session") ?? alike;
    (sessions.length > 1 ? found.unclear : found.sessions).push(...sessions);

    const tokens = beside.filter((table) => has(table, "identifier", "value", "expiresat"));
    found.tokens.push(...(named(tokens, "verification") ?? (tokens.length === 1 ? tokens : [])));
  }
  return found;
}

/** How to sign everyone out, or why that cannot be told. `named` are the tables of `--empty-table`. */
export function signOuts(all: readonly Table[], named: readonly string[]): SignOut[] | string {
  const tables = all.filter(({ isPartition }) => !isPartition);
  const namesOf = (some: readonly Table[]) => some.map(({ name }) => name).join(", ");
  const isCalled = (name: string) => (table: Table) =>
    [table.name, `${table.schema}.${table.name}`].includes(name);
  const unknown = named.find((name) => !tables.some(isCalled(name)));
  if (unknown !== undefined)
    return `--empty-table names "${unknown}", and the backup has only: ${namesOf(tables)}.`;

  const { sessions, tokens, unclear } = betterAuthTables(tables);
  if (named.length === 0 && unclear.length > 0)
    return `Any of ${namesOf(unclear)} could hold Better Auth's sessions. Name the one that does with --empty-table.`;
  if (
    named.length === 0 &&
    sessions.length === 0 &&
    tables.some((table) => singular(table) === "sessionchange")
  )
    return "The backup is of a Better Auth app, but no table looks like its sessions. Name it with --empty-table.";

  const found: SignOut[] = [];
  for (const table of tables) {
    const isNamed = named.some((name) => isCalled(name)(table));
    if (!isNamed && !sessions.includes(table) && !tokens.includes(table)) continue;
    const canBeEmptied = isNamed && !table.columns.some(({ isReferredTo }) => isReferredTo);
    const statement = canBeEmptied ? `DELETE FROM ${table.sql}` : expiring(table);
    if (!statement)
      return `Other tables refer to ${table.name}, so it cannot be emptied, and it has no column with a time of expiry. Restore without --empty-table ${table.name}, and end its sessions yourself.`;
    found.push({ table, statement });
  }
  return found;
}

/**
 * Better Auth deletes an expired session when its cookie comes back, and with it whatever cascades from it. So the token
 * changes too, unless other rows hold it. The new expiry is taken from the row, whose time zone is the app's.
 */
function expiring(table: Table): string | undefined {
  const expiry =
    columnOf(table, "expiresat") ??
    table.columns.find((each) => isTime(each) && /expir|until/i.test(each.name));
  if (!expiry) return undefined;
  const [created, token] = [columnOf(table, "createdat"), columnOf(table, "token")];
  const past =
    created && isTime(created) ? `coalesce(${created.sql} + interval '1 second', 'epoch')` : "'epoch'";
  const changes = [`${expiry.sql} = least(${expiry.sql}, ${isTime(expiry) ? past : "'0'"})`];
  if (token && !token.isReferredTo)
    changes.push(`${token.sql} = md5(gen_random_uuid()::text)::${token.type}`);
  return `UPDATE ${table.sql} SET ${changes.join(", ")}`;
}
