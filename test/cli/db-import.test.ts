/** What `firsthop db import` decides without a server. test/long has the imports themselves. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { afterAll, expect, test, vi } from "vitest";
import { openFile } from "../../cli/db/import/file.ts";
import { parseUrl, remoteOf } from "../../cli/db/import/remote.ts";
import { Selection } from "../../cli/db/import/selection.ts";
import { piecesOf } from "../../cli/db/import/statements.ts";

const folder = mkdtempSync(join(tmpdir(), "firsthop-import-"));
vi.spyOn(console, "error").mockImplementation(() => {});
afterAll(() => rmSync(folder, { recursive: true }));

function open(content) {
  writeFileSync(join(folder, "dump"), content);
  return openFile(join(folder, "dump"));
}

const whole = (sql) => `-- PostgreSQL database dump\n${sql}\n-- PostgreSQL database dump complete\n`;
const TABLE = "CREATE TABLE public.t (a text);";
const DUMP = whole(
  `${TABLE}\nCOPY public.t (a) FROM stdin;\n-- PostgreSQL database dump complete\n\\.\nSELECT 1;`,
);

test("statements end where Postgres ends them, wherever the chunks do", async () => {
  const statements = [
    String.raw`SELECT 'a;''b\', E'c\';''\'', "d;""", a$b$ /* ; */ -- ;
;`,
    "CREATE FUNCTION f() RETURNS int AS $_$\n\\! x; $$;\nCOPY t FROM stdin;\n$_$;",
    "CREATE FUNCTION g() RETURNS int BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; SELECT 2; END;",
    "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT constructor);",
    "SELECT 'a\r\nb';",
  ];
  const bytes = [...Buffer.from(statements.join("\n"))].map((byte) => Buffer.of(byte));
  expect(await Array.fromAsync(piecesOf(bytes))).toEqual(
    statements.map((text) => ({ kind: "statement", text })),
  );
});

test("a plain dump that is cut at any byte is refused", async () => {
  expect((await open(DUMP)).survey).toBeDefined();
  for (let length = 1; length < DUMP.length - 1; length++)
    await expect(open(DUMP.slice(0, length))).rejects.toThrow("is cut short");
});

test.each([
  ["is cut short or damaged", gzipSync(DUMP).subarray(0, -4)],
  ["is cut short", `-- PostgreSQL database cluster dump\n${DUMP}`],
  ["is cut short", `-- PostgreSQL database dump\n${TABLE}\n${DUMP}`],
  ["is not a dump", ""],
  ["UTF-16", Buffer.from(`\uFEFF${DUMP}`, "utf16le")],
  ["psql's command \\!", whole(`${TABLE}\n\\! true`)],
  ["has a COPY that", whole(`${TABLE}\nCOPY public.t FROM stdin WITH CSV;\na\n\\.`)],
  ["creates no table", whole("INSERT INTO public.t VALUES (1);")],
  ["several databases (a, b)", `\\connect a\n${DUMP}\\connect b\n${DUMP}`],
])("a file is refused: %s", async (words, content) => {
  await expect(open(content)).rejects.toThrow(words);
});

test("a schema with a name of Supabase's is left out only of Supabase's dumps", async () => {
  const statement = 'CREATE TABLE "vault"."gold" (a text);';
  const chosen = async (more) =>
    new Selection((await open(whole(`${more}${statement}`))).survey).choose(statement);
  expect(await chosen("")).toBe(statement);
  expect(await chosen("CREATE SCHEMA graphql_public;")).toBeUndefined();
});

test("a URL's password goes into the environment alone", () => {
  for (const given of [
    "u:s%40cret@db.test/shop?options=a%20b",
    "u@db.test/shop?password=s%40cret&options=a%20b&pgbouncer=true",
  ])
    expect(remoteOf(parseUrl(`postgres://${given}`), "other")).toMatchObject({
      name: "db.test/shop",
      url: "postgres://u@db.test/shop?options=a%20b",
      env: { PGPASSWORD: "s@cret" },
    });
});

test.each([
  "postgres://u:hunter/2@db.test/a",
  "postgres://u:12/hunter@db.test/a",
  "postgres://u:a@b/hunter@db.test/a",
  "postgres://u:1#hunter@db.test/a",
  "mysql://u:hunter@db.test/a",
])("%s is refused, and not repeated", (url) =>
  expect(() => parseUrl(url)).toThrow(/^The URL is neither(?!.*hunter)/),
);

test.each(["localhost:5432/a", "127.0.0.1/a", "[::1]/a", "/a"])("postgres://%s is refused", (rest) => {
  expect(() => remoteOf(parseUrl(`postgres://${rest}`))).toThrow("is on this machine");
});
