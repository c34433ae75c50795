/** What a restore brings back from the schemas that products have, and how it is undone. */
import { afterAll, beforeAll, expect } from "vitest";
import { asVariables, BUCKET_SECRETS, Bucket } from "../support/bucket.ts";
import { docker, everything } from "../support/lab.ts";
import { kill, prints } from "../support/lock.ts";
import { sampleSchemas } from "../support/schemas.ts";
import { BETTER_AUTH, eventually, Shop } from "../support/shop.ts";
import { story } from "../support/story.ts";

const SEED = 1;
const OTHER = 'reports = "größe"';
const bucket = new Bucket(9106);
const migrate = ["sh", "-c", "[ ! -e /data/slow ] || sleep 280; [ ! -e /data/unmigratable ]"];
const shop = new Shop("restore", 8186, {
  env: asVariables(BUCKET_SECRETS),
  backups: bucket.settings(),
  app: { migrate },
});
const says = (code, words) => ({ code, output: expect.stringMatching(words) });

const SCHEMA = `${BETTER_AUTH}
create table audit_log (id int, session_id text references session on delete cascade);
insert into audit_log select n, 's' || 1 + n % 5 from generate_series(1, 500) n;
create table orders (id int, session_id text references session);
insert into orders values (1, 's1');
create table chat_sessions (id int primary key, token text, user_id text, expires_at timestamptz);
insert into chat_sessions values (1, 'chat', 'u1', now() + '1 year');
create table messages (chat int references chat_sessions on delete cascade);
insert into messages select 1 from generate_series(1, 1000);

create function fold(t text) returns text language sql immutable as 'select lower(t)';
create function searchable(t text) returns text language sql immutable as 'select fold(t)';
create function inlined(t text) returns text language sql as 'select fold(t)';
create table titles (t text, a text generated always as (searchable(t)) stored, b text generated always as (inlined(t)) stored);
insert into titles values ('Crème');

create table teams (id int primary key);
create table members (team int references teams on delete cascade);
insert into teams values (1);
insert into members values (1);
create function keep() returns trigger language plpgsql as 'begin return null; end';
create trigger soft_delete before delete on members for each row execute function keep();
delete from teams;

reset role;
create schema extensions;
create extension intagg schema extensions;
create role tenant_user;
grant tenant_user to app;
alter role app set work_mem = '7MB';
alter database app set timezone = 'Asia/Tokyo';
revoke connect on database app from public;
select format('create database %I', '${OTHER}'), format('revoke connect on database %I from public', '${OTHER}') \\gexec`;

/** The key that `members` breaks comes back NOT VALID. */
const everyTable = async () => [
  ...(await shop.fingerprint()).filter((line) => !line.includes("members_team_fkey")),
  ...(await shop.fingerprint(OTHER)),
];
let original;

beforeAll(async () => {
  await Promise.all([bucket.start(), shop.deploy()]);
  await shop.sql(SCHEMA);
  for (const schema of await sampleSchemas(SEED, 25)) await shop.sql(schema);
  await shop.sql("create table totals as select 42 as answer", OTHER);
  await shop.inVolume("echo first >word");
  await shop.valkey("SET", "bull:mail:1", "queued");
});

afterAll(() => Promise.all([shop.remove(), bucket.remove()]));

const step = story();

step("a backup passes the drill", async () => {
  await shop.must("backup", "--to-repository");
  await shop.must("backup", "first");
  original = await everyTable();
  await shop.sql("create table after_the_backup as select 'only in the log'");
  const [written, live] = [Date.now(), await everyTable()];
  await eventually(async () => {
    const [span] = (await shop.report("status")).backups.pointInTime.inRepository;
    expect(Date.parse(span?.to)).toBeGreaterThan(written);
  });
  const { trials, problems } = await shop.report("drill");
  expect([problems, trials[0].file]).toEqual([[], "write-ahead log"]);
  expect(trials.find(({ file }) => file === "postgres.dump")).toMatchObject({
    found: { databases: 2 },
    rowsByTable: { "public.audit_log": 500 },
  });
  expect(await everyTable()).toEqual(live);
});

step(
  "on a new host, every table, role, setting and database is back, and everyone is signed out",
  async () => {
    await shop.must("destroy", "--yes");
    expect(await shop.deploy()).toMatch(/not serving.*another host.*--start-empty/);
    expect(await shop.isServing()).toBe(false);
    expect(await shop.firsthop("backup", "--to-repository")).toMatchObject(says(1, /no backup was made/));
    expect(await shop.must("restore", "--from-repository", "--yes")).toMatch(
      /every commit up to .* is \d+ \w+ older/,
    );
    expect(await shop.sql("table after_the_backup; drop table after_the_backup")).toBe("only in the log");
    // The log records a sequence 32 values ahead of its use, so a replay may skip so many.
    const skipped = (line, index) => {
      const [was, is] = [original[index], line].map((each) => /^(sequence .*) (\d+) true$/.exec(each));
      return was && is && was[1] === is[1] && is[2] - was[2] >= 0 && is[2] - was[2] <= 32;
    };
    expect(
      (await everyTable()).map((line, index) => (skipped(line, index) ? original[index] : line)),
    ).toEqual(original);
    expect(await shop.sql("set session authorization app; set role tenant_user; select current_user")).toBe(
      "tenant_user",
    );
    const usable = (table) =>
      shop.sql(`select count(*), count(*) filter (where "expiresAt" > now()) from ${table}`);
    expect([await usable("session"), await usable("verification")]).toEqual(["5|0", "5|0"]);
    expect(await shop.sql("select count(*) from members")).toBe("1");
    expect(await shop.sql("select extensions.int_array_aggregate(1)")).toBe("{1}");
    expect(await shop.must("status")).not.toContain("no backup was made");
  },
);

step(
  "--undo puts back what the wrong backup replaced, and a database that the backup lacks stays",
  async () => {
    await shop.sql(
      "insert into orders values (2, 's2'); create role newer; create database newer owner newer",
    );
    await shop.sql("create table kept as select 1", "newer");
    await Promise.all([shop.inVolume("echo second >word"), shop.valkey("SET", "newer", "yes")]);
    const newer = await everyTable();

    await shop.must("restore", "first", "--yes");
    expect([await shop.sql("select count(*) from orders"), await shop.inVolume("cat word")]).toEqual([
      "1",
      "first",
    ]);
    expect(await shop.sql("table kept", "newer")).toBe("1");
    expect(await shop.must("status")).toMatch(/Replaced at .* kept until .*postgres.*--undo/);

    await shop.must("restore", "--undo", "--yes");
    expect(await everyTable()).toEqual(newer);
    expect([await shop.inVolume("cat word"), await shop.valkey("GET", "newer")]).toEqual(["second", "yes"]);
    expect(await shop.isServing()).toBe(true);
  },
);

step("a drill fails where the restore's migration would", async () => {
  await shop.inVolume("touch unmigratable");
  await shop.must("backup", "--to-repository");
  await shop.inVolume("rm unmigratable");
  expect(await shop.firsthop("drill")).toMatchObject(says(2, /would NOT restore.*migration exited with 1/s));
});

step("nothing starts on half a restore, and the whole copy survives another failure", async () => {
  await shop.inVolume("touch slow");
  await shop.must("backup", "slow", "--only", "uploads");
  await shop.inVolume("rm slow; touch unmigratable");
  await shop.must("backup", "unmigratable", "--only", "uploads");
  await shop.inVolume("rm unmigratable; echo third >word");

  const restore = shop.start("restore", "slow", "--yes");
  await prints(restore, "Migrating");
  await kill(restore);
  const WAY = /cut short.*Run that restore again.*restore restore --undo/s;
  expect(await shop.firsthop("deploy", "--yes")).toMatchObject(says(1, WAY));
  expect(await shop.project.tryDeploy(shop.id)).toMatchObject(says(1, /cut\s+short/));
  expect(await shop.firsthop("drift", "--repair", "--yes")).toMatchObject(says(1, WAY));
  expect(await shop.firsthop("backup", "half")).toMatchObject(says(1, WAY));
  expect(await shop.firsthop("status")).toMatchObject(says(2, WAY));
  expect(await shop.firsthop("releases")).toMatchObject(says(0, WAY));
  expect((await shop.containers("app")).map(({ State }) => State.Running)).toEqual([false]);

  expect(await shop.firsthop("restore", "unmigratable", "--yes")).toMatchObject(says(1, /back as it was/));
  expect(await shop.inVolume("ls; cat word")).toBe("word\nthird");
  await shop.must("deploy", "--yes");
  expect(await shop.isServing()).toBe(true);
});

step("psql stops at the first error in a script", async () => {
  const command = [`${shop.project.source}/dist/cli/main.js`, "exec", shop.id, "postgres"];
  const input = "select 1/0; create table after_the_error ();";
  expect(await shop.project.run("node", command, { input })).toMatchObject(says(3, /division by zero/));
  expect(await shop.sql("select to_regclass('after_the_error')")).toBe("");
});

step("a destroy leaves none of the replaced data", async () => {
  await shop.must("destroy", "--yes");
  expect(await everything(shop.name)).toEqual([]);
  expect(await docker("network", "ls", "-qf", `name=${shop.name}`)).toBe("");
});
