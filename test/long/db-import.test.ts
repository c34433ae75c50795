/** `firsthop db import`, from a real server that is laid out as Heroku, Neon and Supabase lay theirs out. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../cli/system/poll.ts";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { selfSigned } from "../support/certificates.ts";
import { addressOf, containers, docker, IMAGES, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { must, REPO } from "../support/run.ts";

const ID = "moving";
const NAME = `firsthop-${ID}`;
const SOURCE = `${NAME}-source`;
const PASSWORD = "p@ss/w0rd of the source";
const project = new Project(SECRETS);

const PROVIDER = String.raw`
ALTER ROLE postgres PASSWORD '${PASSWORD}';
CREATE ROLE customer; CREATE ROLE authenticated; CREATE ROLE cloud_admin; CREATE ROLE neon_superuser;
CREATE DATABASE shop OWNER customer;
ALTER DATABASE shop SET TimeZone = 'Europe/Oslo';
ALTER DATABASE shop SET "app.settings.jwt_secret" = 'of the provider';
\connect shop
ALTER DEFAULT PRIVILEGES FOR ROLE cloud_admin IN SCHEMA public GRANT ALL ON TABLES TO neon_superuser;
CREATE SCHEMA heroku_ext; CREATE SCHEMA _heroku; CREATE SCHEMA auth; CREATE SCHEMA realtime;
CREATE SCHEMA graphql_public; CREATE SCHEMA supabase_functions;
CREATE EXTENSION "uuid-ossp" SCHEMA heroku_ext; CREATE EXTENSION vector;
CREATE TABLE auth.users (id int PRIMARY KEY); INSERT INTO auth.users VALUES (1);
CREATE FUNCTION auth.uid() RETURNS int LANGUAGE sql STABLE AS 'SELECT 1';
CREATE TABLE realtime.messages (id serial PRIMARY KEY); INSERT INTO realtime.messages DEFAULT VALUES;
CREATE FUNCTION realtime.list() RETURNS int LANGUAGE sql SET log_min_messages = fatal AS 'SELECT 1';
CREATE FUNCTION supabase_functions.http_request() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE FUNCTION plain(text) RETURNS text LANGUAGE sql IMMUTABLE BEGIN ATOMIC SELECT CASE WHEN true THEN lower($1) END; END;
CREATE FUNCTION slug(text) RETURNS text LANGUAGE plpgsql IMMUTABLE SECURITY DEFINER AS $$ BEGIN RETURN public.plain($1); END $$;
CREATE TABLE notes (
  id serial PRIMARY KEY, author int REFERENCES auth.users, body text, place vector(2),
  key uuid DEFAULT heroku_ext.uuid_generate_v4(), short text GENERATED ALWAYS AS (slug(body)) STORED);
INSERT INTO notes (author, body, place) VALUES (1, E'Blå;\r\n\\.\n\\! true\nGRANT', '[1,2]'), (1, 'it''s', NULL);
CREATE INDEX ON notes (slug(body));
CREATE MATERIALIZED VIEW slugs AS SELECT slug(body) FROM notes;
CREATE OR REPLACE FUNCTION slug(text) RETURNS text LANGUAGE plpgsql IMMUTABLE SECURITY DEFINER AS $$ BEGIN RETURN plain($1); END $$;
CREATE TRIGGER webhook AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION supabase_functions.http_request();
ALTER TABLE notes OWNER TO customer; GRANT SELECT ON notes TO authenticated;
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY "own notes" ON notes TO authenticated USING (author = auth.uid());
SELECT lo_from_bytea(4242, 'large');
CREATE PUBLICATION supabase_realtime FOR TABLE notes;
CREATE FUNCTION _heroku.create_ext() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS 'BEGIN END';
CREATE EVENT TRIGGER log_create_ext ON ddl_command_end EXECUTE FUNCTION _heroku.create_ext();`;

const CONTENTS = `SELECT md5(string_agg(notes::text, '' ORDER BY id)), (SELECT count(*) FROM slugs), lo_get(4242),
  (SELECT last_value FROM notes_id_seq), (SELECT count(*) FROM pg_policy), current_setting('TimeZone'),
  (SELECT proconfig FROM pg_proc WHERE proname = 'slug') FROM notes`;
const PSQL = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1"];
const AS_APP = ["sh", "-c", `${PSQL.join(" ")} "$DATABASE_URL" -c "$0"`];

const onSource = (command, input?) =>
  must("docker", ["exec", "-i", "-u", "postgres", SOURCE, ...command], { input });
const asApp = async (sql) => docker("exec", (await containers(NAME, "app"))[0].Id, ...AS_APP, sql);
const asSuperuser = (sql, database = "app") =>
  docker("exec", `${NAME}-postgres`, ...PSQL, database, "-c", sql);
const tryImport = (source, options?) =>
  project.run("node", [`${REPO}/dist/cli/main.js`, "db", "import", ID, source, "--yes"], options);
const importText = (text) => {
  project.write("given", text);
  return tryImport("given");
};
const whole = (sql) => `-- PostgreSQL database dump\n${sql}\n-- PostgreSQL database dump complete\n`;

async function dump(...options) {
  await onSource(["pg_dump", "--file=/tmp/dump", ...options, "shop"]);
  await docker("cp", `${SOURCE}:/tmp/dump`, project.path("dump"));
  return readFileSync(project.path("dump"));
}

let address;

beforeAll(async () => {
  const images = await must("nsenter", [
    `--net=${process.env.FIRSTHOP_HOME_NETWORK}`,
    `${REPO}/lab/postgres-images`,
  ]);
  const [image] = images.split("\n");
  const serve = `initdb --no-sync --no-locale -E UTF8 -D /tmp/data && echo "host all all all scram-sha-256" >>/tmp/data/pg_hba.conf &&
    exec postgres -D /tmp/data -c fsync=off`;
  await docker(
    "run",
    "-d",
    "--name",
    SOURCE,
    "--label",
    `firsthop.name=${SOURCE}`,
    "-u",
    "postgres",
    image,
    "sh",
    "-c",
    serve,
  );
  const app = {
    image: IMAGES.postgres,
    healthPath: "/passwd",
    writable: ["/var/lib/postgresql"],
    command: ["httpd", "-f", "-p", "3000", "-h", "/etc"],
    migrate: [...AS_APP, "CREATE TABLE IF NOT EXISTS migrated ()"],
    stopTimeout: "1s",
  };
  await project.describe({ [ID]: fixtureEnvironment(8377, { app, postgres: { image } }) }).apply(ID);
  await poll(30_000, () => onSource(["pg_isready", "--host=127.0.0.1"]).then(Boolean, () => false));
  await onSource(PSQL, PROVIDER);
  address = addressOf(JSON.parse(await docker("inspect", SOURCE))[0], "bridge");
});

afterAll(async () => {
  await Promise.all([wipe(NAME), wipe(SOURCE)]);
  project.remove();
});

async function expectMoved(outcome) {
  const output = succeeded(outcome);
  expect(output).toContain("Imported 2 tables with 3 rows");
  for (const name of [
    "_heroku",
    "the rows of messages",
    "log_create_ext",
    "supabase_realtime",
    "webhook",
    "app.settings.jwt_secret",
    "the app sees every row",
  ])
    expect(output).toContain(name);
  expect(await asApp(CONTENTS)).toBe(await onSource([...PSQL, "shop", "-c", CONTENTS]));
  await asApp(
    "TABLE migrated; ALTER TABLE auth.users ADD name text; INSERT INTO notes (key) VALUES (uuid_generate_v4())",
  );
  const foreign = `SELECT proname FROM pg_proc WHERE oid >= 16384 AND proowner <> 'app'::regrole
    AND oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')
    UNION ALL SELECT rolname FROM pg_roles WHERE rolname IN ('app', 'authenticated') AND (rolsuper OR rolbypassrls)
    UNION ALL SELECT parname FROM pg_parameter_acl`;
  expect(await asSuperuser(foreign)).toBe("");
}

test("a URL is imported, the other databases and roles stay, and it can be undone", async () => {
  await asApp("CREATE TABLE earlier AS SELECT 'kept' AS text");
  await asSuperuser("CREATE ROLE analyst CONNECTION LIMIT 3");
  await asSuperuser("CREATE DATABASE reports OWNER analyst");
  const input = `postgres://postgres:${encodeURIComponent(PASSWORD)}@${address}/shop?schema=public\n`;
  const outcome = await tryImport("-", { input });
  await expectMoved(outcome);
  expect(outcome.output).not.toContain("w0rd");
  expect(await asSuperuser("SELECT rolconnlimit FROM pg_roles WHERE rolname = 'analyst'", "reports")).toBe(
    "3",
  );

  succeeded(await project.firsthop("restore", ID, "--undo", "--yes"));
  expect(await asApp("TABLE earlier")).toBe("kept");
});

test("a plain dump with --clean and --create, a BOM and CRLF, gzipped, from an https URL", async () => {
  const text = (await dump("--clean", "--create")).toString();
  const body = gzipSync(`\uFEFF${text.replaceAll("\n", "\r\n")}`);
  const { key, certificate } = await selfSigned("IP:127.0.0.1");
  const server = createServer({ key, cert: certificate }, (_, response) => response.end(body));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const env = { NODE_EXTRA_CA_CERTS: project.write("ca.pem", certificate).path("ca.pem") };
  const outcome = await tryImport(`https://127.0.0.1:${server.address().port}/b1?Signature=s1gned`, { env });
  server.close();
  await expectMoved(outcome);
  expect(outcome.output).not.toContain("s1gned");
});

test("a custom dump", async () => {
  await expectMoved(await importText(await dump("--format=custom")));
});

test("extensions that the image lacks are named, and left out if nothing is built on them", async () => {
  const { output, code } = await importText(
    whole(`CREATE EXTENSION IF NOT EXISTS "pg_graphql" WITH SCHEMA "graphql";
      CREATE SCHEMA public; CREATE TABLE public.a (id int PRIMARY KEY, b int REFERENCES public.a);
      ALTER TABLE public.a DISABLE TRIGGER ALL; INSERT INTO public.a VALUES (1, 2); INSERT INTO public.a VALUES (2, 1);
      ALTER TABLE public.a ENABLE TRIGGER ALL;`),
  );
  expect([code, output]).toEqual([
    0,
    expect.stringMatching(/1 table with 2 rows.*the image lacks.*pg_graphql/s),
  ]);
});

const TABLE = "CREATE TABLE public.t (a text);";
test.each([
  [
    "a custom dump that is cut short",
    async () => importText((await dump("--format=custom")).subarray(0, -40)),
    /cut short/,
  ],
  [
    "a table that needs a missing extension",
    () =>
      importText(
        whole("CREATE EXTENSION postgis WITH SCHEMA public; CREATE TABLE public.t (a public.geometry);"),
      ),
    /CREATE TABLE public.t.*lacks these extensions of the dump: postgis.*postgres.image/s,
  ],
  [
    "a newer major version",
    () => importText(whole(`-- Dumped from database version 99.1\n${TABLE}`)),
    /Postgres 99/,
  ],
  [
    "a wrong password",
    () => tryImport(`postgres://postgres@${address}/shop`, { env: { PGPASSWORD: "wrong" } }),
    /authentication failed/,
  ],
  ["a program", () => importText(whole(`${TABLE} COPY public.t FROM PROGRAM 'true';`)), /permission denied/],
  [
    "a way back to the superuser",
    () =>
      importText(
        whole(`${TABLE} DO $$ BEGIN RESET SESSION AUTHORIZATION; ALTER ROLE app SUPERUSER; END $$;`),
      ),
    /permission denied/,
  ],
  [
    "a command of psql inside a statement",
    () => importText(whole(`${TABLE} SELECT 1 \\echo ran\n;`)),
    /syntax error at or near "\\"/,
  ],
])("%s is refused, and the app runs on", async (_, attempt, words) => {
  const started = async () => (await containers(NAME, "app"))[0].State.StartedAt;
  const before = await started();
  const { code, output } = await attempt();
  expect([code, output]).toEqual([1, expect.stringMatching(words)]);
  expect(output).toContain("The live data is untouched.");
  expect(await started()).toBe(before);
});
