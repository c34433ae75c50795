/** Migrations that wait for a lock or at a prompt, what a rollback says of the schema, and restore points. */
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { containers, docker, IMAGES, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { run } from "../support/run.ts";

const ID = "migrations";
const NAME = `firsthop-${ID}`;
const project = new Project(SECRETS);
const SERVE = "mkdir /tmp/www; echo ok >/tmp/www/healthz; exec busybox httpd -f -p 3000 -h /tmp/www";

/** The app is Postgres's image, for its psql. PGOPTIONS is unset, as some drivers do not read it. */
const psql = (...statements) => [
  ...["sh", "-c", 'unset PGOPTIONS; exec psql "$DATABASE_URL" -v ON_ERROR_STOP=1 "$@"', "sh"],
  ...statements.flatMap((each) => ["-c", each]),
];

function deploy(migrate, app = {}, changes = {}) {
  const command = ["sh", "-c", SERVE];
  const settings = { image: IMAGES.postgres, entrypoint: ["env"], command, limiter: false, migrate, ...app };
  project.describe({ [ID]: fixtureEnvironment(8461, { app: settings, valkey: false, ...changes }) });
  return project.startShipping("deploy", ID);
}

const BACKED_UP = { backups: { image: IMAGES.restic } };
const list = async () => JSON.parse(succeeded(await project.firsthop("releases", ID, "--json"))).releases;

const asSuperuser = ["exec", `${NAME}-postgres`, "psql", "-XAt"];
const sql = (text) => docker(...asSuperuser, "-c", text, "app");
const sessions = (where) => sql(`SELECT count(*) FROM pg_stat_activity WHERE ${where}`);
const untilWaiting = () =>
  vi.waitFor(async () => expect(await sessions("wait_event_type = 'Lock'")).toBe("1"), {
    timeout: 120_000,
    interval: 500,
  });

/** Returns what ends the transaction. */
async function holdLock(statement = "SELECT 'private' FROM notes") {
  const session = run("docker", [
    ...asSuperuser,
    ...["-c", "BEGIN", "-c", statement, "-c", "SELECT pg_sleep(600)", "dbname=app application_name=report"],
  ]);
  await vi.waitFor(async () => expect(await sessions("wait_event = 'PgSleep'")).toBe("1"), 30_000);
  const end = async () => {
    await sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'report'");
    await session;
  };
  onTestFinished(end);
  return end;
}

beforeAll(async () => {
  await wipe(NAME);
  succeeded(await deploy(psql("CREATE TABLE notes (id int)")).done);
}, 300_000);
afterAll(async () => {
  await wipe(NAME);
  project.remove();
});

test("the kernel would kill the app before Postgres", async () => {
  const [app] = await containers(NAME, "app");
  const score = (id) => docker("exec", id, "cat", "/proc/1/oom_score_adj").then(Number);
  expect(await score(app.Id)).toBeGreaterThan(await score(`${NAME}-postgres`));
});

test("a statement gives way to the queries behind it, names the holder, and runs again", async () => {
  const release = await holdLock();
  const deploying = deploy(psql("ALTER TABLE notes ADD COLUMN title text"));
  await untilWaiting();
  // It would wait for as long as the holder does.
  expect(await sql("SELECT count(*) FROM notes")).toBe("0");
  await vi.waitFor(() => expect(deploying.output()).toContain("It runs again"), 30_000);
  await release();
  const output = succeeded(await deploying.done);
  expect(output).toMatch(/lock on notes, held by process \d+ \(role postgres, application "report", active/);
  expect(output).not.toContain("private");
  expect(await sql("SELECT count(title) FROM notes")).toBe("0");
});

test("a half-applied migration is not run again", async () => {
  await holdLock();
  const deploying = deploy(psql("CREATE TABLE half (id int)", "ALTER TABLE notes ADD COLUMN other text"));
  await untilWaiting();
  await sql("SELECT count(*) FROM notes");
  expect(await deploying.done).toMatchObject({ code: 1, output: expect.stringContaining("half applied") });
});

test("CREATE INDEX CONCURRENTLY may wait, as no query is behind it", async () => {
  const release = await holdLock("INSERT INTO notes VALUES (1)");
  const deploying = deploy(psql("CREATE INDEX CONCURRENTLY ON notes (id)"));
  await vi.waitFor(() => expect(deploying.output()).toContain("No query is behind it"), 120_000);
  expect(await sql("SELECT count(*) FROM notes")).toBe("0");
  await release();
  expect(succeeded(await deploying.done)).not.toContain("cancelled");
});

test("a rollback says that the schema has changed, or that it has not", async () => {
  succeeded(await deploy(undefined, { image: IMAGES.node }).done);
  const back = async (...args) => succeeded(await project.startShipping("rollback", ID, ...args).done);
  const releases = await list();
  const changed = await back(releases.at(-1).id);
  expect(changed).toContain("schema has changed since");
  // With no backups, the log is not kept.
  expect(changed).not.toContain("firsthop restore");
  expect(await back(releases[0].id)).toContain("schema has not changed since");
});

test.each([
  ["a shell's read", ["sh", "-c", "printf 'Rename it? '; read answer; true"]],
  [
    "Node's readline",
    ["node", "-e", 'readline.createInterface(process.stdin, process.stdout).question("Rename it? ", Date)'],
  ],
])("%s fails as a prompt", async (_, migrate) => {
  expect(await deploy(migrate, { image: IMAGES.node }).done).toMatchObject({
    code: 1,
    output: expect.stringMatching(/waiting for input at a prompt.*Rename it\?/s),
  });
});

test("each migration has a restore point, which its failure and a rollback offer", async () => {
  const ship = (migrate, app) => deploy(migrate, { stopTimeout: "1s", ...app }, BACKED_UP).done;
  succeeded(await ship(undefined, { image: IMAGES.node }));

  const harmless = await ship(psql("SELECT 1 / 0"));
  expect(harmless).toMatchObject({ code: 1, output: expect.not.stringContaining("firsthop restore") });
  const before = await sql("SELECT clock_timestamp()");
  const half = await ship(psql("CREATE TABLE began AS SELECT now() AS at", "SELECT 1 / 0"));
  succeeded(await ship(psql("CREATE TABLE later (id int)")));

  const [later, failed, unchanged, target] = await list();
  expect(target.restorePoint).toBeUndefined();
  expect(unchanged.restorePoint < failed.restorePoint && failed.restorePoint < later.restorePoint).toBe(true);
  const point = `'${failed.restorePoint} UTC'::timestamptz`;
  expect(await sql(`SELECT '${before}' < ${point} AND ${point} < at FROM began`)).toBe("t");
  const command = `firsthop restore ${ID} --at "${failed.restorePoint}"`;
  expect(half).toMatchObject({ code: 1, output: expect.stringContaining(command) });
  expect(succeeded(await project.firsthop("releases", ID))).toContain(later.restorePoint);
  const back = succeeded(await project.startShipping("rollback", ID, target.id).done);
  expect(back).toContain(`before the migration of release ${failed.id}`);
  expect(back).toContain(command);
}, 600_000);

test("a killed deploy leaves its restore point, and no statement in the queue", async () => {
  await holdLock();
  const deploying = deploy(psql("ALTER TABLE notes ADD COLUMN killed text"), {}, BACKED_UP);
  await untilWaiting();
  deploying.child.kill("SIGKILL");
  const left = "usename = 'app' OR (application_name = 'psql' AND pid <> pg_backend_pid())";
  await vi.waitFor(async () => expect(await sessions(left)).toBe("0"), 30_000);
  const killed = { outcome: "interrupted", restorePoint: expect.any(String) };
  await vi.waitFor(async () => expect((await list())[0]).toMatchObject(killed), 30_000);
});
