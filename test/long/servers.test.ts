/** Traefik and the stores in their containers: what they log, Postgres's parameters, and how they heal. */
import { setTimeout as sleep } from "node:timers/promises";
import Docker from "dockerode";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { lastExit } from "../../cli/host/engine/last-exit.ts";
import { valkeyCli } from "../../valkey/scripts.ts";
import { buildFixture, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send } from "../support/http.ts";
import { docker, HOST, IMAGES, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { run } from "../support/run.ts";

const PORTS = { tuned: 8179, frozen: 8180 };
const CLIENT = "203.0.113.77";
const ODD_TEXT = `\${HOME} %{x} $(id) 'a' "b" \\`;
const PARAMETERS = {
  work_mem: "16MB",
  shared_buffers: "64MB",
  jit: false,
  random_page_cost: 1.1,
  wal_level: "logical",
  max_prepared_transactions: 2,
  statement_timeout: "3s",
  "app.note": ODD_TEXT,
};
const project = new Project(SECRETS);

const described = (parameters = PARAMETERS) =>
  project.describe({
    tuned: fixtureEnvironment(PORTS.tuned, { postgres: { parameters }, backups: { image: IMAGES.restic } }),
    frozen: fixtureEnvironment(PORTS.frozen),
  });
const patiently = (check, timeout = 30_000) => vi.waitFor(check, { timeout, interval: 500 });
const inspect = async (name) => JSON.parse(await docker("inspect", `firsthop-${name}`))[0];
const inside = (name, ...command) => docker("exec", `firsthop-${name}`, ...command);
const shell = (name, script) => inside(name, "sh", "-c", script);
const sql = (text, id = "tuned") => inside(`${id}-postgres`, "psql", "-XAtc", text, "app");
const logOf = async (name) => (await run("docker", ["logs", `firsthop-${name}`])).output;
const visit = (path, { id = "tuned", ...options } = {}) =>
  send(`http://app.test:${PORTS[id]}${path}`, { to: HOST, from: CLIENT, ...options });
const wipeAll = () => wipe("firsthop-tuned").then(() => wipe("firsthop-frozen"));

beforeAll(async () => {
  await Promise.all([buildFixture(), wipeAll()]);
  for (const id of Object.keys(PORTS)) await described().apply(id);
});

afterAll(async () => {
  await wipeAll();
  project.remove();
});

test("the edge logs slow and failed requests, without their secrets", async () => {
  const headers = { cookie: "id=hunter2", authorization: "Bearer hunter2", "x-forwarded-for": "192.0.2.1" };
  await visit("/delay-health?ms=1200");
  await visit("/healthz?token=hunter2", { headers });
  await visit("/delay-health?ms=0");
  await visit("/api/auth/reset-password/hunter2?to=hunter2", { headers });
  const log = succeeded(await project.firsthop("logs", "tuned", "edge"));
  const requests = log.split("\n").filter((line) => line.includes(" request: "));
  expect(requests).toEqual([
    expect.stringMatching(/Z slow request: GET app.test\S* \/healthz 200 \d{4}ms from 203.0.113.77$/),
    expect.stringMatching(
      /failed request: GET \S+ \/api\/auth\/reset-password\/\* 503 \d+ms from 203.0.113.77$/,
    ),
  ]);
  expect(log).not.toContain("hunter2");
  const metrics = await shell("tuned-edge", "wget -qO- http://127.0.0.1:8083/metrics");
  expect(metrics).toMatch(/^traefik_router_requests_total\{code="503".*router="app@file"/m);
});

test("a filter that is killed is replaced, and Traefik goes on", async () => {
  await shell("tuned-edge", "kill -KILL $(cat /tmp/.firsthop-pid-filter)");
  expect((await visit("/later")).status).toBe(503);
  await patiently(async () => expect(await logOf("tuned-edge")).toContain("/later 503"));
  expect((await inspect("tuned-edge")).RestartCount).toBe(0);
});

test("Postgres logs slow and failed statements, without their values", async () => {
  const script = `SELECT 'quick';
    SELECT pg_sleep(1.1), 'hunter2', $$hunter2$$ -- hunter2
      WHERE 424242 > 0;
    SELECT pg_sleep(1.1), $1::text \\bind hunter2 \\g
    SELECT absent, '${"hunter2".repeat(3e6)}';
    SELECT last_one, E'hunter2';`;
  await run("docker", ["exec", "-i", "firsthop-tuned-postgres", "psql", "-Xq", "app"], { input: script });
  await patiently(async () =>
    expect(await logOf("tuned-postgres")).toContain("STATEMENT:  SELECT last_one, ?;"),
  );
  const log = await logOf("tuned-postgres");
  expect(log).toMatch(/duration: [\d.]+ ms {2}statement: SELECT pg_sleep\(\?\), \?, \? \n\s+WHERE \? > \?;/);
  expect(log).toContain("execute <unnamed>: SELECT pg_sleep(?), $1::text");
  expect(log).toContain("STATEMENT:  SELECT absent, ? [cut]");
  expect(log).not.toMatch(/hunter2|424242|quick/);
});

test("parameters are in force as they were written, and are no drift", async () => {
  const values = Object.keys(PARAMETERS).map((name) => `current_setting('${name}')`);
  expect(await sql(`SELECT ${values}`)).toBe(`16MB|64MB|off|1.1|logical|2|3s|${ODD_TEXT}`);
  succeeded(await project.firsthop("drift", "tuned"));
  expect(await project.pendingChanges("tuned")).toBe("");
});

test("a stop is a clean shutdown, and data that needs the parameters opens again", async () => {
  await sql("BEGIN; CREATE TABLE kept AS SELECT 7 AS n; PREPARE TRANSACTION 'held'");
  const client = sql("SELECT pg_sleep(2.5)").catch(() => {});
  await docker("stop", "firsthop-tuned-postgres", "firsthop-tuned-valkey", "firsthop-tuned-edge");
  await client;
  expect(await logOf("tuned-postgres")).toMatch(
    /received fast shutdown request.*database system is shut down\n$/s,
  );
  for (const role of ["postgres", "valkey", "edge"]) {
    expect((await inspect(`tuned-${role}`)).State.ExitCode).toBe(0);
    await docker("start", `firsthop-tuned-${role}`);
  }
  await patiently(() => sql("COMMIT PREPARED 'held'"));
  expect(await sql("TABLE kept")).toBe("7");
});

test.for([
  [{ work_men: "16MB" }, /unrecognized configuration parameter "work_men"/],
  [{ work_mem: "16 megs" }, /invalid value for parameter "work_mem": "16 megs"/],
  [{ superuser_reserved_connections: 100 }, /must be less than "max_connections"/],
  [{ session_preload_libraries: "absent" }, /could not access file "absent"/],
])("%j is refused while Postgres keeps running", async ([wrong, said]) => {
  const { Id, State } = await inspect("tuned-postgres");
  const { code, output } = await described({ ...PARAMETERS, ...wrong }).startShipping("deploy", "tuned").done;
  expect(output).toContain("does not start with postgres.parameters");
  expect(output).toMatch(said);
  expect(code).toBe(1);
  expect(await inspect("tuned-postgres")).toMatchObject({ Id, State: { StartedAt: State.StartedAt } });
});

test("a change is planned and deployed, and backups restore under it", async () => {
  await described().ship("tuned");
  described({ ...PARAMETERS, work_mem: "8MB", idle_in_transaction_session_timeout: "50ms" });
  const { output } = await project.firsthop("plan", "tuned");
  expect(output).toMatch(/postgres.parameters.work_mem`? `?16MB`? → `?8MB/);
  await project.ship("tuned");
  succeeded(await project.firsthop("backup", "tuned", "--to-repository"));
  succeeded(await project.firsthop("drill", "tuned"));
  await sql("DROP TABLE kept");
  succeeded(await project.firsthop("restore", "tuned", "--from-repository", "--yes"));
  expect(await sql("SELECT n, current_setting('work_mem') FROM kept")).toBe("7|8MB");
});

test("a Postgres that cannot open its data ends at once, and its last words are in the log", async () => {
  const name = "firsthop-tuned-postgres";
  await shell("tuned-postgres", 'chmod 777 "$PGDATA"');
  await docker("restart", name);
  await patiently(async () => expect((await inspect("tuned-postgres")).RestartCount).toBeGreaterThan(1));
  expect(await logOf("tuned-postgres")).toMatch(/FATAL: {2}data directory .* has invalid permissions/);
  await docker("stop", name);
  await docker(
    "run",
    "--rm",
    "--volumes-from",
    name,
    IMAGES.busybox,
    "sh",
    "-c",
    "chmod 700 /var/lib/postgresql/*/docker",
  );
  await docker("start", name);
  await patiently(() => sql("SELECT 1"));
});

describe.concurrent("healing", () => {
  const HEAL_TIMEOUT_MS = 240_000;
  const answers = {
    edge: async () =>
      expect((await visit("/page", { id: "frozen", signal: AbortSignal.timeout(2000) })).status).toBe(200),
    valkey: () => inside("frozen-valkey", "timeout", "2", ...valkeyCli("ping")),
    postgres: () => inside("frozen-postgres", "pg_isready", "--timeout=2"),
  };

  test.for(Object.keys(answers))("a stopped %s goes on, with no restart", async (role) => {
    const since = Date.now();
    await shell(`frozen-${role}`, "kill -STOP -1");
    await patiently(answers[role], HEAL_TIMEOUT_MS);
    console.log(`The stopped ${role} answered after ${Date.now() - since} ms`);
    await patiently(async () =>
      expect(await logOf(`frozen-${role}`)).toContain("answers again after SIGCONT"),
    );
    expect((await inspect(`frozen-${role}`)).RestartCount).toBe(0);
  });

  test(
    "a hung Valkey is restarted with its data, and the cause is known",
    async () => {
      await inside("tuned-valkey", ...valkeyCli("SET", "kept", "yes"));
      await inside("tuned-valkey", ...valkeyCli("CONFIG", "SET", "busy-reply-threshold", "100000000"));
      const since = Date.now();
      await inside("tuned-valkey", ...valkeyCli("EVAL", "while true do end", "0")).catch(() => {});
      await patiently(async () =>
        expect(await inside("tuned-valkey", ...valkeyCli("GET", "kept"))).toBe("yes"),
      );
      console.log(`The hung Valkey answered after ${Date.now() - since} ms`);
      expect(await lastExit(new Docker(), await inspect("tuned-valkey"))).toMatchObject({
        cause: "watchdog",
      });
    },
    HEAL_TIMEOUT_MS,
  );

  test("a pause in the middle of a watch is no silence", async () => {
    const { Config, RestartCount } = await inspect("tuned-postgres");
    await shell("tuned-postgres", "kill -STOP $(cat /tmp/.firsthop-pid-server)");
    await expect(inside("tuned-postgres", ...Config.Healthcheck.Test.slice(1))).rejects.toThrow(
      "No answer within",
    );
    await docker("pause", "firsthop-tuned-postgres");
    await sleep(90_000);
    await docker("unpause", "firsthop-tuned-postgres");
    await sleep(7000);
    await shell("tuned-postgres", "kill -CONT -1");
    await patiently(() =>
      expect(shell("tuned-postgres", "kill -0 $(cat /tmp/.firsthop-pid-watch)")).rejects.toThrow(),
    );
    expect(await logOf("tuned-postgres")).not.toContain("firsthop: the server");
    expect((await inspect("tuned-postgres")).RestartCount).toBe(RestartCount);
  });
});

test("a server that answers with an error starts no watch", async () => {
  const { Config } = await inspect("frozen-valkey");
  const check = () => inside("frozen-valkey", ...Config.Healthcheck.Test.slice(1));
  const valkey = (...words) => inside("frozen-valkey", ...valkeyCli(...words));
  await shell("frozen-valkey", "rm -f /tmp/.firsthop-pid-watch");
  // Valkey says BUSY just as it says LOADING.
  await valkey("CONFIG", "SET", "busy-reply-threshold", "10");
  const busy = valkey("EVAL", "while true do end", "0").catch(() => {});
  await patiently(() => expect(check()).rejects.toThrow("BUSY"));
  await valkey("SCRIPT", "KILL");
  await busy;
  expect(await shell("frozen-valkey", "ls -A /tmp")).not.toContain("watch");
});
