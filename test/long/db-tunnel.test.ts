/** `firsthop db tunnel`, with psql and node-postgres as its clients. */
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import pg from "pg";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { isOpen } from "../support/http.ts";
import { containers, docker, IMAGES, OUTSIDE, wipe } from "../support/lab.ts";
import { sql } from "../support/postgres.ts";
import { Project, succeeded } from "../support/project.ts";
import { released } from "../support/released.ts";
import { must, REPO, run, start } from "../support/run.ts";
import { startSshd } from "../support/sshd.ts";

const ID = "tunnel";
const NAME = `firsthop-${ID}`;
const POSTGRES = `${NAME}-postgres`;
const project = new Project(SECRETS);
const SERVE = "mkdir /tmp/www; echo ok >/tmp/www/healthz; exec busybox httpd -f -p 3000 -h /tmp/www";
const app = { image: IMAGES.node, command: ["sh", "-c", SERVE], limiter: false, stopTimeout: "1s" };

function describe(changes = {}) {
  return project.describe({ [ID]: fixtureEnvironment(8471, { app, valkey: false, ...changes }) });
}

const asSuperuser = (text, database = "app") => docker("exec", POSTGRES, "psql", "-XAtqc", text, database);
const tunnelRoles = () => asSuperuser("SELECT count(*) FROM pg_roles WHERE rolname ~ 'tunnel'");
const eventually = (read, wanted) =>
  vi.waitFor(async () => expect(await read()).toBe(wanted), { timeout: 60_000, interval: 500 });
const psqlArguments = (url, ...statements) => [
  url,
  "-XAtq",
  "-vON_ERROR_STOP=1",
  ...statements.flatMap((each) => ["-c", each]),
];
const psql = (url, ...statements) => must("psql", psqlArguments(url, ...statements));
const refusal = async (...args) => {
  const { code, stderr } = await project.firsthop("db", "tunnel", ID, ...args);
  expect(code).toBe(1);
  return stderr;
};

async function open(...args) {
  const command = project.start("node", [`${REPO}/dist/cli/main.js`, "db", "tunnel", ID, "--json", ...args]);
  const stop = (signal = "SIGINT") => {
    command.child.kill(signal);
    return command.done;
  };
  onTestFinished(() => stop());
  await Promise.race([
    vi.waitFor(() => expect(command.output()).toMatch(/^\{"environment.*\}$/m), 60_000),
    command.done.then(succeeded),
  ]);
  return { ...JSON.parse(/^\{.*/m.exec(command.output())[0]), ...command, stop };
}

beforeAll(async () => {
  await wipe(NAME);
  await describe().ship(ID);
  await asSuperuser(`SET ROLE app; REVOKE ALL ON DATABASE app FROM PUBLIC;
    CREATE SCHEMA shop; ALTER ROLE app SET search_path = shop, public;
    CREATE TABLE shop.notes (id serial, body text); INSERT INTO shop.notes (body) VALUES ('first');
    ALTER TABLE shop.notes ENABLE ROW LEVEL SECURITY`);
}, 300_000);
afterAll(async () => {
  await wipe(NAME);
  project.remove();
});

test("it reads every row and writes none, on loopback, for its own password alone", async () => {
  const { url, user, password, port, stop } = await open("--port", "8472");
  expect(url).toBe(`postgres://${user}:${password}@127.0.0.1:8472/app`);
  expect(await psql(url, "SELECT body FROM notes")).toBe("first");
  const writes = [
    "DELETE FROM notes",
    "DROP TABLE notes",
    "CREATE TABLE mine ()",
    "SELECT nextval('notes_id_seq')",
  ];
  for (const statement of [...writes, "SET ROLE app", "SET ROLE firsthop_backup"])
    await expect(psql(url, "SET default_transaction_read_only = off", statement)).rejects.toThrow(
      /permission denied|must be owner/,
    );
  expect(await psql(url, "SHOW idle_in_transaction_session_timeout")).toBe("2min");

  await expect(sql(url.replace(password, "wrong"), "SELECT")).rejects.toThrow(
    "password authentication failed",
  );
  const asApp = `postgres://app:${SECRETS.TF_VAR_POSTGRES_PASSWORD}@127.0.0.1:${port}/app`;
  await expect(sql(asApp, "SELECT")).rejects.toThrow("takes only the user and the password in its URL");
  expect(await isOpen(OUTSIDE, port)).toBe(false);
  expect(await refusal("--port", "8472")).toContain("Port 8472 of this machine is in use");

  const { code, output } = await stop();
  expect(code).toBe(0);
  expect(output).not.toMatch(new RegExp(`Warning|${SECRETS.TF_VAR_POSTGRES_PASSWORD}`));
  expect(await tunnelRoles()).toBe("0");
});

test("an open tunnel is no drift, no container and no role of a backup", async () => {
  const before = (await containers(NAME)).length;
  await open("--write");
  expect(await containers(NAME)).toHaveLength(before);
  succeeded(await project.firsthop("drift", ID));
  const cluster = await asSuperuser(readFileSync(`${REPO}/postgres/cluster.sql`, "utf8"), "postgres");
  expect(JSON.parse(cluster).roles).toEqual(["app", "firsthop_backup", "postgres"]);
  expect(cluster).not.toContain("tunnel");
});

test("what --write makes is the app's, in a second database too", async () => {
  await asSuperuser(`CREATE DATABASE "as it was" OWNER app`);
  const { url, stop } = await open("--write", "--database", "as it was");
  const owners = () =>
    asSuperuser("SELECT string_agg(tableowner, ' ') FROM pg_tables WHERE schemaname = 'public'", "as it was");
  await psql(
    url,
    "CREATE TABLE one ()",
    "RESET ROLE",
    "CREATE TABLE two ()",
    "DISCARD ALL",
    "CREATE TABLE three ()",
  );
  expect(await owners()).toBe("app app app");
  await psql(url, "SET ROLE NONE", "CREATE TABLE four ()");
  await expect(psql(url, "CREATE ROLE more")).rejects.toThrow("permission denied");
  expect((await stop()).code).toBe(0);
  expect(await owners()).toBe("app app app app");
  expect(await tunnelRoles()).toBe("0");
});

async function carriesTraffic() {
  const { url, stop } = await open("--write");
  const clients = Array.from({ length: 12 }, () => new pg.Client(url));
  await Promise.all(clients.map((client) => client.connect()));
  const answers = await Promise.all(clients.map((client) => client.query("SELECT pg_backend_pid() AS pid")));
  expect(new Set(answers.map(({ rows }) => rows[0].pid)).size).toBe(12);
  await Promise.all(clients.map((client) => client.end()));

  const input = Array.from({ length: 200_000 }, (_, id) => `${id}\t${hash("sha512", String(id))}\n`).join("");
  const copies = ["CREATE TEMP TABLE big (id int, body text)", "COPY big FROM STDIN", "COPY big TO STDOUT"];
  const { stdout } = await run("psql", psqlArguments(url, ...copies), { input });
  expect(hash("sha256", stdout)).toBe(hash("sha256", input));

  const sleeping = () => asSuperuser("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
  const slow = start("psql", psqlArguments(url, "SELECT pg_sleep(600)"));
  await eventually(sleeping, "1");
  slow.child.kill("SIGINT");
  expect((await slow.done).stderr).toContain("canceling statement due to user request");

  // A client that dies in the middle of an answer, and a session that the server ends.
  const endless = start("psql", psqlArguments(url, "COPY (SELECT generate_series(1, 1e12)) TO STDOUT"));
  endless.child.stdout.once("data", () => endless.child.kill("SIGKILL"));
  await endless.done;
  await expect(sql(url, "SET ROLE NONE; SELECT pg_terminate_backend(pg_backend_pid())")).rejects.toThrow(
    "terminating connection",
  );
  await eventually(() => asSuperuser("SELECT count(*) FROM pg_stat_activity WHERE usename ~ 'tunnel'"), "0");
  await eventually(async () => /\bdd bs=/.test(await docker("top", POSTGRES)), false);
  expect(await stop()).toMatchObject({ code: 0, output: expect.not.stringContaining("Warning") });
}

test("it carries many connections, a large COPY both ways, and a cancel", carriesTraffic);

test("and does so over SSH", async () => {
  const sshd = await startSshd(8473);
  onTestFinished(() => {
    describe();
    return sshd.stop();
  });
  describe(sshd.settings);
  await carriesTraffic();
  expect(sshd.logins()).toBeGreaterThan(0);
});

test("a killed command leaves no role and no session, and another tunnel goes on", async () => {
  const [killed, other] = [await open(), await open()];
  const client = new pg.Client(killed.url).on("error", () => {});
  await client.connect();
  await client.query("BEGIN; SELECT FROM notes");
  await killed.stop("SIGKILL");
  await eventually(tunnelRoles, "1");
  expect(await asSuperuser("SELECT count(*) FROM pg_locks WHERE relation = 'shop.notes'::regclass")).toBe(
    "0",
  );
  expect(await psql(other.url, "SELECT count(*) FROM notes")).toBe("1");
});

test("a killed Postgres ends the tunnels, and starts without their logins", async () => {
  const [reader, writer] = [await open(), await open("--write")];
  await psql(writer.url, "SET ROLE NONE", "CREATE TABLE kept ()");
  await docker("kill", POSTGRES);
  expect(await reader.done).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("The tunnel has ended"),
  });
  expect(await refusal()).toContain(`${POSTGRES} is exited`);
  await docker("start", POSTGRES);
  const logins = "SELECT string_agg(rolcanlogin::text, ' ') FROM pg_roles WHERE rolname ~ 'tunnel'";
  await eventually(() => asSuperuser(logins), "false");
  await (await open()).stop();
  expect(await tunnelRoles()).toBe("0");
  expect(await asSuperuser("SELECT tableowner FROM pg_tables WHERE tablename = 'kept'")).toBe("app");
});

test("a database or a Postgres that is not there is named", async () => {
  onTestFinished(() => void describe());
  expect(await refusal("--database", "it's")).toContain(`no database "it's". Give --database one of: app,`);
  expect(await refusal("--port", "70000")).toContain("from 1 to 65535");
  describe({ postgres: "external" });
  expect(await refusal()).toContain("uses an external Postgres");
  describe({ postgres: false });
  expect(await refusal()).toContain("has no Postgres");
});

test("the last release's Postgres is no drift, and takes a tunnel after a deploy", async () => {
  await wipe(NAME);
  const { limiter: _, ...plain } = app;
  const environments = { [ID]: fixtureEnvironment(8471, { app: plain }) };
  await project.use(released("0.2.0")).describe(environments).apply(ID);
  project.use(REPO).describe(environments);
  expect(succeeded(await project.firsthop("drift", ID))).toContain("no drift");
  expect(await refusal()).toContain("deployed by an earlier firsthop");
  await project.ship(ID);
  expect(await psql((await open()).url, "SELECT current_database()")).toBe("app");
}, 400_000);
