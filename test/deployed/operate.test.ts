/** status, limits, logs, exec and metrics, run from a checkout that has neither state nor secrets. */
import { X509Certificate } from "node:crypto";
import { chmodSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { selfSigned } from "../support/certificates.ts";
import { isOpen, send } from "../support/http.ts";
import { addressOf, containers, docker, HOST, IMAGES, newClient, wipe } from "../support/lab.ts";
import { Project } from "../support/project.ts";
import { must, REPO, run, start } from "../support/run.ts";
import { startSshd } from "../support/sshd.ts";
import { lazily, story } from "../support/story.ts";
import { buildFixture, fixtureEnvironment, SECRETS, WORK } from "./fixture/index.ts";

const NAME = "firsthop-ops";
const SCRAPER = "ops-prometheus";
const [HTTP, HTTPS, SSH] = [8170, 8171, 2270];
const PATIENTLY = { timeout: 60_000, interval: 250 };
const deployer = new Project(SECRETS);
const operator = new Project();
const remote = new Project({ DOCKER_HOST: "unix:///nowhere.sock" });
let certificate;
let sshd;

const described = (changes) =>
  fixtureEnvironment(HTTP, {
    ports: { https: HTTPS },
    tls: { certificate: "own" },
    workers: { mail: { command: WORK } },
    schedules: {
      tick: { cron: "* * * * *", command: ["node", "-p", "'ticked in ' + process.env.NODE_ENV"] },
    },
    limits: { writeIp: { limit: 2, window: "1h" } },
    ...changes,
    app: { replicas: 2, ...changes?.app },
  });
const visit = (path, options) =>
  send(`https://app.test:${HTTPS}${path}`, { to: HOST, ca: certificate, ...options });
async function statuses(times, from) {
  const seen = [];
  while (seen.length < times) seen.push((await visit("/api/limited", { from })).status);
  return seen;
}
const firsthop = (project, line, options) =>
  project.run("firsthop", Array.isArray(line) ? line : line.split(" "), options);
async function asJson(project, line) {
  const { code, stdout, output } = await firsthop(project, `${line} --json`);
  expect(stdout, output).toMatch(/^\{/);
  return { code, ...JSON.parse(stdout) };
}
/** Writes to a container's log, as its program would. */
const say = (container, script) =>
  docker("exec", container.Id, "/.firsthop/busybox", "sh", "-c", `{ ${script}; } >/proc/1/fd/1`);

/** The logs and the metrics are of all that one release has seen, until the next replaces it. */
const step = story();

beforeAll(async () => {
  const pair = await selfSigned("DNS:app.test");
  certificate = pair.certificate;
  Object.assign(deployer.env, { TF_VAR_TLS_CERTIFICATE: certificate, TF_VAR_TLS_KEY: pair.key });
  [sshd] = await Promise.all([startSshd(SSH), buildFixture(), wipe(NAME)]);
  operator.describe({ ops: described(), absent: described() });
  remote.describe({ ops: described(sshd.settings) });
  await deployer.describe({ ops: described() }).init("ops");
  await deployer.apply("ops");
});

afterAll(async () => {
  await run("docker", ["rm", "-f", SCRAPER]);
  await Promise.all([wipe(NAME), sshd?.stop()]);
  for (const project of [deployer, operator, remote]) project.remove();
});

test("status shows the release, limiters, Valkey and the certificate, over SSH", async () => {
  await deployer.ensure("ops");
  const status = await asJson(remote, "status ops");
  const [app] = await containers(NAME, "app");
  expect(status).toMatchObject({
    code: 0,
    problems: [],
    releases: [app.Config.Labels["firsthop.release"]],
    valkey: { maxBytes: 256 * 1024 * 1024, aof: { enabled: true, lastWriteOk: true } },
    certificates: [
      { domain: "app.test", expires: new Date(new X509Certificate(certificate).validTo).toISOString() },
    ],
  });
  expect(status.containers.map(({ group, limiter }) => limiter ?? group)).toEqual([
    "shared",
    "shared",
    "edge",
    "postgres",
    "schedule-tick",
    "valkey",
    "worker-mail",
  ]);
  // Docker has not checked the servers yet.
  expect(new Set(status.containers.map(({ health }) => health))).toEqual(new Set(["healthy"]));
});

test("status shows memory, the share of 5xx, and who holds the lock that others wait for", async () => {
  await deployer.ensure("ops");
  const psql = (sql) => run("docker", ["exec", `${NAME}-postgres`, "psql", "-XAtc", sql, "app"]);
  const locking = "select pg_advisory_lock(1), pg_sleep(60)";
  const sessions = [psql(locking), psql(locking), visit("/fails")];
  try {
    const { stdout } = await firsthop(operator, "status ops");
    expect(stdout).toMatch(/-app-\w+ +healthy .* \d+% +[1-9]\d*\/512 MB/);
    expect(stdout).toMatch(/; [1-9]\d* of \d+ requests got 5xx \([\d.]+%\) since Traefik started/);
    expect(stdout).toMatch(
      /of 100 connections.*; 1 waiting for a lock, .* behind process \d+ \(postgres, active/,
    );
  } finally {
    await psql(`select pg_terminate_backend(pid) from pg_stat_activity where query = '${locking}'`);
    await Promise.all(sessions);
  }
});

test("an environment that is not deployed, or a role it lacks, is exit 1 with the fix", async () => {
  await deployer.ensure("ops");
  const [absent, unknown] = await Promise.all([
    firsthop(operator, "status absent"),
    firsthop(operator, "logs ops redis"),
  ]);
  expect(absent).toMatchObject({ code: 1, stderr: expect.stringContaining("firsthop deploy absent") });
  expect(unknown).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/no "redis".*valkey.*worker-mail/),
  });
});

step("limits shows a blocked address, and a reset over SSH frees it on both replicas at once", async () => {
  const [blocked, other] = [newClient(), newClient()];
  for (const from of [blocked, other]) expect(await statuses(4, from)).toEqual([200, 200, 429, 429]);
  const usage = await firsthop(operator, "limits ops --ip -", { input: `${blocked}\r\n` });
  expect(usage.output).toMatch(/writeIp +2 of 2 per 1 h +blocked for \d+ min/);

  expect(await asJson(remote, `limits ops reset --ip ${blocked}`)).toMatchObject({ code: 0, replicas: 2 });
  expect(await statuses(3, blocked)).toEqual([200, 200, 429]);
  expect(await statuses(1, other)).toEqual([429]);
});

const banned = newClient();
const pageStatuses = async (from) =>
  new Set(
    await Promise.all(Array.from({ length: 6 }, async () => (await visit("/api/limited", { from })).status)),
  );

step(
  "top names an address that is refused, and a ban over SSH holds on both replicas, in status and not as drift",
  async () => {
    expect(await statuses(5, banned)).toEqual([200, 200, 429, 429, 429]);
    expect((await asJson(operator, "limits ops top")).top).toContainEqual({
      rule: "writeIp",
      subject: banned,
      count: 3,
      shadow: false,
    });
    const { code, output } = await firsthop(remote, [
      "ban",
      "ops",
      banned,
      "--for",
      "2h",
      "--reason",
      "Scraping \u001b[2J it all",
    ]);
    expect([code, output]).toEqual([0, expect.stringContaining(`${banned} is banned on 2 replicas`)]);
    expect(await pageStatuses(banned)).toEqual(new Set([403]));
    const status = await firsthop(operator, "status ops");
    expect(status.stdout).toMatch(new RegExp(`Banned: ${banned}, for another .*: Scraping .* it all`));
    expect([status.code, status.stdout.includes("\u001b")]).toEqual([0, false]);
    expect((await firsthop(deployer, "drift ops")).code).toBe(0);
  },
);

step("logs are merged in order, with refusals, and with no secret or escape sequence", async () => {
  const [app] = await containers(NAME, "app");
  await say(app, 'echo "key=$RATE_LIMIT_SECRET"; printf "\\033[2Jwiped\\r!\\n%020000d\\n" 7');
  const { stdout } = await firsthop(operator, "logs ops --since 1h");
  const lines = stdout.trimEnd().split("\n");
  const times = lines.map((line) => line.split(" ")[0]);
  expect(times).toEqual(times.toSorted());
  for (const expected of [
    / valkey +.*Ready to accept/,
    / app-\w+ \{.*"event":"refused","rule":"writeIp"/,
    / key=\*\*\*$/m,
    / wiped\\u000d!$/m,
    / 0{19999}7$/m,
  ]) {
    expect(stdout).toMatch(expected);
  }
  expect(stdout).not.toContain("\x1b");
});

describe("exec", () => {
  test("opens the stores' own clients, and passes on input, arguments and the exit code", async () => {
    await deployer.ensure("ops");
    const [valkey, postgres, app] = await Promise.all([
      firsthop(remote, "exec ops valkey", { input: "config get maxmemory-policy\n" }),
      firsthop(operator, "exec ops postgres", { input: "select 'in ' || current_database()" }),
      firsthop(operator, [
        "exec",
        "ops",
        "worker-mail",
        "--",
        "node",
        "-p",
        "process.exitCode = 7, process.argv[1]",
        "$HOME; 'x'",
      ]),
    ]);
    expect(valkey).toMatchObject({ code: 0, stdout: "maxmemory-policy\nnoeviction\n" });
    expect(postgres.output).toContain("in app");
    expect(app).toMatchObject({ code: 7, stdout: "$HOME; 'x'\n" });
  });

  test("gives a terminal a terminal", async () => {
    const { code, stdout } = await operator.run("script", [
      "-qec",
      "firsthop exec ops app -- sh -c 'tty; exit 3'",
      "/dev/null",
    ]);
    expect({ code, stdout }).toEqual({ code: 3, stdout: expect.stringContaining("/dev/pts/") });
  });
});

const inScraper = (...command) => run("docker", ["exec", SCRAPER, ...command]);
const get = (url, ...options) => docker("exec", SCRAPER, "wget", "-qO-", ...options, url);
const query = async (expression) =>
  JSON.parse(
    await get(`http://127.0.0.1:9090/api/v1/query?query=${encodeURIComponent(expression)}`),
  ).data.result.map(({ value }) => Number(value[1]));

const scraping = lazily(async () => {
  const template = (file) => readFileSync(`${REPO}/templates/prometheus/${file}`, "utf8");
  operator.write("alerts.yml", template("alerts.yml"));
  operator.write(
    "prometheus.yml",
    template("prometheus.yml")
      .replaceAll("firsthop-production", NAME)
      .replace(/\b1?5s\b/g, "1s"),
  );
  chmodSync(operator.directory, 0o755);
  const program = await must("sh", ["-c", "command -v prometheus"]);
  await docker(
    ...["run", "--detach", "--name", SCRAPER, "--network", `${NAME}-metrics`, "--cap-drop", "ALL"],
    ...["-v", `${program}:/prometheus:ro`, "-v", `${operator.directory}:/config:ro`, IMAGES.busybox],
    ...["/prometheus", "--config.file=/config/prometheus.yml", "--storage.tsdb.path=/tmp/data"],
  );
});

test("a scraper reaches neither the stores, nor Traefik's API, nor the operator's endpoint", async () => {
  await scraping();
  const [[edge], [valkey], [postgres]] = await Promise.all(
    ["edge", "valkey", "postgres"].map((role) => containers(NAME, role)),
  );
  const doors = [
    [`${NAME}-edge`, "8083"],
    [addressOf(edge, `${NAME}-metrics`), "8082"],
    [addressOf(valkey, `${NAME}-data`), "6379"],
    [addressOf(postgres, `${NAME}-data`), "5432"],
  ];
  const knocks = await Promise.all(doors.map((door) => inScraper("nc", "-w", "1", ...door, "-e", "true")));
  expect(knocks.map(({ code }) => code === 0)).toEqual([true, false, false, false]);
  const asked = await Promise.all([
    inScraper("wget", "-qO-", `http://${NAME}-edge:8083/api/rawdata`),
    inScraper("wget", "-qO-", "--post-data", "{}", `http://${NAME}-app:9464/operator/1`),
  ]);
  for (const { stderr } of asked) expect(stderr).toContain("404");
});

step(
  "a scraper cannot pass off a client's address, and Traefik's requests do not cross its network",
  async () => {
    await scraping();
    const victim = newClient();
    for (const _ of [1, 2])
      await get(`http://${NAME}-app:3000/api/limited`, "--header", `X-Real-Ip: ${victim}`);
    expect(await statuses(2, victim)).toEqual([200, 200]);
    const apps = await containers(NAME, "app");
    const peers = (await docker("exec", `${NAME}-edge`, "netstat", "-tn")).match(/[\d.]+(?=:3000\b)/g);
    expect(new Set(peers)).toEqual(new Set(apps.map((app) => addressOf(app, `${NAME}-app`))));
  },
);

test("a scraper sees metrics that nobody outside can, and that promtool accepts", async () => {
  await scraping();
  const metrics = await get(`http://${NAME}-app:9464/metrics`);
  expect(metrics).toContain("firsthop_limiter_fallback 0");
  expect(await run("promtool", ["check", "metrics"], { input: `${metrics}\n` })).toMatchObject({
    code: 0,
    output: "",
  });
  const doors = (await containers(NAME)).flatMap(({ NetworkSettings }) =>
    Object.values(NetworkSettings.Networks).map(({ IPAddress }) => IPAddress),
  );
  const open = await Promise.all(
    [HOST, ...doors].flatMap((address) => [8083, 9464].map((port) => isOpen(address, port))),
  );
  expect(open).not.toContain(true);
  expect((await visit("/metrics", { from: newClient() })).text).not.toMatch(/firsthop_|traefik_/);
});

step("a real Prometheus finds both replicas and Traefik, with the shipped files", async () => {
  await scraping();
  await vi.waitFor(async () => {
    expect(await query("up")).toEqual([1, 1, 1]);
    expect(await query('sum(firsthop_limiter_decisions_total{rule="writeIp",outcome="refused"})')).toEqual([
      9,
    ]);
    expect(await query('sum(traefik_service_requests_total{code="429"})')).toEqual([9]);
    expect(await query('sum(firsthop_limiter_events_total{type="no-client-ip"})')).toEqual([2]);
    expect(await query(`max(firsthop_valkey_memory_max_bytes{environment="${NAME}"})`)).toEqual([
      256 * 1024 * 1024,
    ]);
  }, PATIENTLY);
});

// This late in the file, a minute has usually begun since the deploy, so there is little to wait for.
test("a schedule runs by itself at its tick, and status and logs show the run", async () => {
  await deployer.ensure("ops");
  const [{ Id }] = await containers(NAME, "schedule");
  await vi.waitFor(async () => expect(await docker("logs", Id)).toMatch(/run \S+Z succeeded/), {
    ...PATIENTLY,
    timeout: 90_000,
  });
  const { schedules } = await asJson(operator, "status ops");
  expect(schedules).toMatchObject([{ name: "tick", missed: 0, last: { outcome: "succeeded" } }]);
  expect((await firsthop(operator, "logs ops schedule-tick")).stdout).toContain("ticked in production");
});

step(
  "new limits and scrapers restart neither Traefik nor the stores, and logs follow the release",
  async () => {
    const services = async () =>
      (await containers(NAME))
        .filter(({ Config }) => !Config.Labels["firsthop.release"])
        .map(({ Id, State }) => Id + State.StartedAt)
        .sort();
    const before = await services();
    const follower = start("firsthop", ["logs", "ops", "app", "--follow", "--tail", "1", "--json"], {
      cwd: remote.directory,
      env: remote.env,
    });
    onTestFinished(() => follower.child.kill());
    await vi.waitFor(() => expect(follower.output()).toContain('"role":"app"'), PATIENTLY);

    const changes = {
      limits: { writeIp: { limit: 7, window: "60s" } },
      metrics: { scrapers: [SCRAPER] },
      app: { secretsAsFiles: true },
    };
    await deployer.describe({ ops: described(changes) }).apply("ops");
    expect(before).toHaveLength(3);
    expect(await services()).toEqual(before);
    expect(await deployer.pendingChanges("ops")).toBe("");
    expect(await pageStatuses(banned)).toEqual(new Set([403]));
    expect((await firsthop(operator, `unban ops ${banned}`)).output).toContain("is lifted on 2 replicas");
    expect(await pageStatuses(banned)).toEqual(new Set([200]));
    // The operator's checkout still describes the old limit.
    const { code, stdout } = await firsthop(operator, "limits ops");
    expect(stdout).toMatch(/flood +100 per 1 s.*writeIp +7 per 1 min/s);
    expect(code).toBe(0);

    await say((await containers(NAME, "app"))[0], 'echo "new $(cat "$RATE_LIMIT_SECRET_FILE")"');
    await vi.waitFor(() => expect(follower.output()).toContain('"text":"new ***"'), PATIENTLY);
    const lines = follower.output().trim().split("\n");
    expect(new Set(lines).size).toBe(lines.length);
  },
);

step(
  "with Valkey frozen and a worker gone, status says so and a reset admits that it is incomplete",
  async () => {
    deployer.forget();
    const [worker] = await containers(NAME, "worker");
    await Promise.all([docker("pause", `${NAME}-valkey`), docker("rm", "-f", worker.Id)]);
    const from = newClient();
    expect(await statuses(2, from)).toEqual([200, 200]);
    const [status, reset] = await Promise.all([
      firsthop(operator, "status ops"),
      firsthop(operator, `limits ops reset --ip ${from}`),
    ]);
    await docker("unpause", `${NAME}-valkey`);

    expect(status.code).toBe(2);
    expect(status.stdout).toContain("firsthop-ops-valkey is paused");
    expect(status.stdout).toContain("worker-mail has 0 of the 1");
    expect(status.stdout.match(/is on its fallback limiter/g)).toHaveLength(2);
    expect(reset).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/No replica reached Valkey.*incomplete/s),
    });
  },
);
