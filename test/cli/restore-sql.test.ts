/** How a restore ends sessions and cancels jobs, on a real Postgres. */
import { makeWorkerUtils, runOnce } from "graphile-worker";
import { PgBoss } from "pg-boss";
import { afterAll, beforeAll, expect, test } from "vitest";
import { jobCancellations } from "../../cli/backups/restore/postgres/queues.ts";
import { signOuts } from "../../cli/backups/restore/postgres/sessions.ts";
import { readScript } from "../../stacks/scripts.ts";
import { sql, startPostgres } from "../support/postgres.ts";

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.close());

const tablesOf = async (url) =>
  (await sql(url, readScript("cli/backups/restore/postgres/tables.sql")))[0].coalesce;

const account = (name, users = "") =>
  `create table ${name} (account_id text, provider_id text, user_id text ${users});`;
const session = (name, users = "") =>
  `create table ${name} (id text primary key, token text unique, user_id text ${users}, expires_at timestamp, created_at timestamp, ip_address text, user_agent text);`;
const verification = (name) => `create table ${name} (identifier text, value text, "expiresAt" timestamptz);`;
const CHANGE_LOG = 'create table "sessionChange" (subject text);';

async function signOut(schema, named = []) {
  const url = await postgres.createDatabase();
  await sql(url, schema);
  const found = signOuts(await tablesOf(url), named);
  if (typeof found === "string") return { url, found };
  for (const { statement } of found) await sql(url, statement);
  return { url, found: found.map(({ table }) => table.sql.replace("public.", "")) };
}

test.for([
  [
    "renamed",
    account("auth_accounts") + session("auth_sessions") + verification("auth_verifications"),
    ["auth_sessions", "auth_verifications"],
  ],
  ["named freely", account("identity") + session("login"), ["login"]],
  [
    "beside look-alikes",
    `${account("account")}${session("session")}${session("chat_sessions")}${verification("verification")}${verification("domain_verifications")}
    create schema chat; ${session("chat.session")}`,
    ["session", "verification"],
  ],
  ["absent", session("session") + verification("verification"), []],
  [
    "installed twice",
    `create table staff (id text primary key); create table customer (id text primary key);
    ${account("account", "references customer")}${session("session", "references customer")}
    ${account("staff_identity", "references staff")}${session("staff_login", "references staff")}`,
    ["session", "staff_login"],
  ],
])("Better Auth's tables are found when %s", async ([, schema, expected]) => {
  expect((await signOut(schema)).found).toEqual(expected);
});

test("a table must be named where the sessions cannot be told", async () => {
  const twoAlike = account("account") + session("login") + session("visit");
  expect((await signOut(twoAlike)).found).toMatch(/Any of login, visit .* --empty-table/);
  expect((await signOut(CHANGE_LOG)).found).toContain("Name it with --empty-table");
  expect((await signOut(twoAlike, ["visits"])).found).toContain('names "visits"');
  expect((await signOut(twoAlike, ["public.visit"])).found).toEqual(["visit"]);
});

test("a named table is emptied, unless rows refer to it, and then its sessions expire", async () => {
  const { url } = await signOut(
    `create table plain as select 1; create table web (id int primary key, valid_until timestamptz);
    create table cart (web int references web on delete cascade); insert into web values (1, 'infinity'); insert into cart values (1)`,
    ["plain", "web"],
  );
  expect(
    await sql(
      url,
      "select exists (table plain) plain, exists (table cart) cart, valid_until > now() live from web",
    ),
  ).toEqual([{ plain: false, cart: true, live: false }]);
});

test("a session expires in the app's own time zone, and keeps a token that other rows hold", async () => {
  const { url } = await signOut(`${account("account")}${session("session")}
    create table seen (token text references session (token) on update cascade);
    insert into session values ('s', 'held', 'u', '2031-01-08 03:00', '2031-01-01 03:00'); insert into seen values ('held')`);
  expect(await sql(url, "select expires_at::text, seen.token from session, seen")).toEqual([
    { expires_at: "2031-01-01 03:00:01", token: "held" },
  ]);
});

test("jobs that were queued in Postgres do not run, and later ones do", async () => {
  const connectionString = await postgres.createDatabase();
  const boss = await new PgBoss(connectionString).start();
  const graphile = await makeWorkerUtils({ connectionString });
  await Promise.all([boss.createQueue("mail"), graphile.migrate()]);
  const enqueue = (when) => Promise.all([boss.send("mail", { when }), graphile.addJob("mail", { when })]);

  await enqueue("before");
  for (const { statement } of jobCancellations(await tablesOf(connectionString)))
    await sql(connectionString, statement);
  await enqueue("after");
  const ran = (await boss.fetch("mail", { batchSize: 10 })).map(({ data }) => data.when);
  await runOnce({
    connectionString,
    noHandleSignals: true,
    taskList: { mail: ({ when }) => void ran.push(when) },
  });
  await Promise.all([boss.stop(), graphile.release()]);
  expect(ran).toEqual(["after", "after"]);
});
