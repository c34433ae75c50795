/** `firsthop db upgrade` from a real Postgres 17, while an app, a worker and an accessory write. */
import { afterAll, beforeAll, expect, vi } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { containers, docker, IMAGES, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { must, REPO } from "../support/run.ts";
import { story } from "../support/story.ts";

const ID = "upgraded";
const NAME = `firsthop-${ID}`;
const WRITERS = ["accessory", "app", "worker"];
const project = new Project(SECRETS);
const step = story();
let pgvector;
let seventeen;

/** Prints the ID of each row that Postgres has acknowledged. */
const WRITE = `trap exit TERM; httpd -p 3000 -h /etc
while :; do psql -XAtq "$DATABASE_URL" -c "insert into writes default values returning id" 2>/dev/null; sleep 0.1; done`;

function describe(postgres, changes = {}) {
  const writer = { command: ["sh", "-c", WRITE] };
  const program = {
    ...writer,
    image: IMAGES.postgres,
    healthPath: "/passwd",
    writable: ["/var/lib/postgresql"],
  };
  const description = fixtureEnvironment(8471, {
    postgres,
    valkey: false,
    backups: { image: IMAGES.restic },
    app: { ...program, replicas: 1, limiter: false },
    workers: { writer },
    schedules: { nightly: { cron: "0 3 * * *", command: ["true"] } },
    accessories: { writer: { ...program, port: 3000, env: { DATABASE_URL: { from: "postgres.url" } } } },
    ...changes,
  });
  project.describe({ [ID]: description });
}

const firsthop = (command, ...args) => project.firsthop(command, ID, ...args);
const start = (...args) =>
  project.start("node", [`${REPO}/dist/cli/main.js`, "db", "upgrade", ID, "-y", ...args]);
const upgrade = (...args) => start(...args).done;
const says = (code, words) => ({ code, output: expect.stringMatching(words) });
const sql = (text, database = "app") =>
  docker("exec", `${NAME}-postgres`, "psql", "-XAtq", database, "-c", text);
const major = async () => Number.parseInt(await sql("show server_version"), 10);
const eventually = (check) => vi.waitFor(check, { timeout: 120_000, interval: 100 });
const starts = async () =>
  (await containers(NAME))
    .filter(({ Config }) => Config.Labels["firsthop.role"] !== "task")
    .map(({ State }) => State.StartedAt)
    .sort();

/** For each writer. */
function acknowledged() {
  const lists = WRITERS.map(async (role) => {
    const [{ Id }] = await containers(NAME, role);
    return (await docker("logs", Id)).match(/^\d+$/gm) ?? [];
  });
  return Promise.all(lists);
}

/** Every writer is at work, and all that any was told is there. An ID that was given twice is a lost write too. */
async function expectAllWrites() {
  const before = await acknowledged();
  await eventually(async () =>
    expect((await acknowledged()).filter((ids, at) => ids.length <= before[at].length)).toEqual([]),
  );
  const ids = (await acknowledged()).flat();
  const stored = new Set((await sql("select id from writes")).split("\n"));
  expect(ids.filter((id) => !stored.delete(id))).toEqual([]);
}

/** Kills the command and its Terraform. */
async function killWhen(condition, ...args) {
  const running = project.start("node", [`${REPO}/dist/cli/main.js`, "db", "upgrade", ID, "-y", ...args], {
    detached: true,
  });
  await eventually(() => condition(running.output()));
  process.kill(-running.child.pid, "SIGKILL");
  await running.done;
}

const newContainer = async () => {
  const [server] = await containers(NAME, "postgres");
  expect(server.Image).toBe(await docker("inspect", "--format={{.Id}}", pgvector));
};

beforeAll(async () => {
  const loaded = await must("nsenter", [
    `--net=${process.env.FIRSTHOP_HOME_NETWORK}`,
    `${REPO}/lab/postgres-images`,
  ]);
  [pgvector, seventeen] = loaded.split("\n");
});

afterAll(async () => {
  await wipe(NAME);
  project.remove();
});

step("Postgres 17 serves", async () => {
  describe({ image: seventeen });
  await project.ship(ID);
  await sql("set role app; create table writes (id int generated always as identity primary key)");
  await sql("create role reader login password 'its own'; alter role reader set work_mem = '7MB'");
  await sql('create database "other one" owner reader');
  await sql("create table notes as select 'kept' as text", "other one");
  await sql("alter database app set statement_timeout = '41s'");
  succeeded(await firsthop("backup", "--to-repository"));
});

step("what cannot work is refused while the site serves", async () => {
  const before = await starts();
  await sql('create extension "uuid-ossp"', "other one");
  describe({ image: IMAGES.postgres });
  expect(await upgrade()).toMatchObject(says(1, /Try the new image.*uuid-ossp/s));
  expect(await firsthop("deploy", "--yes")).toMatchObject(says(1, /or run "firsthop db upgrade upgraded"/));
  describe({ image: pgvector, extensions: ["postgis"] });
  expect(await upgrade()).toMatchObject(says(1, /has no extension "postgis"/));
  describe({ image: pgvector }, { edge: { memoryMb: 300 } });
  expect(await upgrade()).toMatchObject(says(1, /in more than Postgres.*edge.memoryMb/s));
  expect(await starts()).toEqual(before);
});

step("a row that the new version refuses leaves the old one serving", async () => {
  await sql(`create function picky(int) returns int immutable language plpgsql
      as $$ begin return $1 / (18 - current_setting('server_version_num')::int / 10000); end $$;
    create table picky (n int, m int generated always as (picky(n)) stored); insert into picky values (1)`);
  describe({ image: pgvector });
  expect(await upgrade()).toMatchObject(says(1, /division by zero.*Postgres 17 is back/s));
  await sql("drop table picky");
  await expectAllWrites();
});

step("a new server that does not start is replaced by the old one", async () => {
  // The library goes away with the old version's folder, which no trial can foresee.
  await docker(
    "exec",
    `${NAME}-postgres`,
    "sh",
    "-c",
    'cp /usr/local/lib/uuid-ossp.so "$PGDATA/../only-17.so"',
  );
  await sql("alter system set shared_preload_libraries = '/var/lib/postgresql/17/only-17.so'");
  describe({ image: pgvector });
  expect(await upgrade()).toMatchObject(says(1, /only-17.*Postgres 17 is back/s));
  await sql("alter system reset shared_preload_libraries");
  expect(await major()).toBe(17);
  await expectAllWrites();
});

step("killed once the new container is there, --undo brings 17 back", async () => {
  await killWhen(newContainer);
  expect(await firsthop("deploy", "--yes")).toMatchObject(says(1, /cut short.*db upgrade upgraded --undo/));
  expect(await firsthop("restore", "--undo", "--yes")).toMatchObject(says(1, /db upgrade upgraded --undo/));
  expect(await upgrade("--undo")).toMatchObject(says(0, /runs Postgres 17/));
  expect(await major()).toBe(17);
  await expectAllWrites();
});

step("killed in the copy and again in the deploy, it is finished by a third run", async () => {
  const isFenced = async () =>
    expect(await docker("exec", `${NAME}-postgres`, "cat", "/tmp/pg_hba.conf")).toBe(
      "local all postgres trust",
    );
  const roles = "select rolname, rolpassword, rolcanlogin from pg_authid where rolname !~ '^pg_' order by 1";
  const before = await sql(roles);
  await sql("alter system set random_page_cost = 1.5");
  await killWhen(isFenced);
  await expect(sql("insert into writes default values")).rejects.toThrow();
  expect(await firsthop("status")).toMatchObject(says(2, /from Postgres 17 to 18.*cut short/));
  await killWhen(newContainer);
  expect(await upgrade()).toMatchObject(says(0, /runs Postgres 18/));
  await expectAllWrites();
  expect([await major(), await sql(roles)]).toEqual([18, before]);
  expect(await sql("select text, length(uuid_generate_v4()::text) from notes", "other one")).toBe("kept|36");
  expect(await sql("show statement_timeout; show random_page_cost")).toBe("41s\n1.5");
  expect(await sql("select rolconfig from pg_roles where rolname = 'reader'")).toBe("{work_mem=7MB}");
});

step("the host, the state and the backups are in order", async () => {
  // Drift reports any setting that the description lacks.
  await sql("alter system reset all");
  await sql("select pg_reload_conf()");
  succeeded(await firsthop("drift"));
  expect(await firsthop("plan")).toMatchObject(says(0, /No changes/));
  succeeded(await firsthop("backup", "--to-repository"));
  expect(await firsthop("status")).toMatchObject(
    says(0, /by the upgrade from Postgres 17 to 18, and kept until/),
  );
  expect(await firsthop("restore", "--undo", "--yes")).toMatchObject(says(1, /db upgrade upgraded --undo/));
});

step("--undo goes back though the description names 18, and keeps what was written since", async () => {
  await sql("create table since as select 'written on 18'");
  const output = succeeded(await upgrade("--undo"));
  expect(output).toContain(`Set postgres.image to "${seventeen}"`);
  expect([await major(), await sql("select to_regclass('since')")]).toEqual([17, ""]);
  expect(await upgrade("--undo")).toMatchObject(says(1, /undone already/));
  await sql("alter system reset all");
  await sql("select pg_reload_conf()");
  describe({ image: seventeen });
  succeeded(await firsthop("drift"));
  succeeded(await firsthop("backup", "--to-repository"));

  succeeded(await upgrade("--undo", /--undo (\w{8})/.exec(output)[1]));
  expect([await major(), await sql("table since")]).toEqual([18, "written on 18"]);
});

step("the old data is deleted when it is discarded, and data retired by hand is passed over", async () => {
  const [{ id }] = JSON.parse((await firsthop("status", "--json")).stdout).restores.replaced;
  succeeded(await firsthop("restore", "--discard", id, "--yes"));
  const inVolume = (script) =>
    docker("exec", "--workdir=/var/lib/postgresql", `${NAME}-postgres`, "sh", "-ec", script);
  expect(await inVolume("ls -A")).not.toMatch(/replaced|^17$/m);
  await inVolume("mkdir -p 17/docker; echo 17 >17/docker/PG_VERSION; touch 17/docker/retired");
  describe({ image: pgvector, memoryMb: 600 });
  await project.ship(ID);
  expect(await sql("table since")).toBe("written on 18");
});
