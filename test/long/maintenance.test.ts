/** The maintenance page, and what visitors get when no replica can serve them. */
import { afterAll, beforeAll, expect, vi } from "vitest";
import { buildFixture, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { startPebble } from "../support/certificates.ts";
import { send, tally } from "../support/http.ts";
import { containers, docker, HOST, labHost, newClient, wipe } from "../support/lab.ts";
import { steadyLoad } from "../support/load.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";

const NAME = "firsthop-paused";
const FILE = `/routes/maintenance_${NAME}.yml`;
const TEAM = "203.0.113.251";
const PAGE = `<h1>Até já {{ env "HOME" }} {{ broken $(id) \`id\` '"</h1>\r\n${"<p>😀</p>".repeat(20_000)}`;
const project = new Project(SECRETS);
let pebble;

const visit = (path, { domain = "one.test", ...options } = {}) =>
  send(`https://${domain}${path}`, { to: HOST, from: newClient(), ca: pebble.root, ...options });
const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 100 });
const statusesOf = (answers) => Object.keys(tally(answers.map(({ status }) => status)));
const describe = (changes) =>
  project.describe({
    paused: fixtureEnvironment(80, {
      domain: "one.test",
      tls: pebble.tls,
      postgres: false,
      secretsFile: ".env.paused",
      flood: { perSecond: 10, burst: 20 },
      app: { replicas: 2 },
      ...changes,
    }),
  });
const firsthop = (command, ...args) => project.firsthop(command, "paused", ...args);
const inEdge = (script) => docker("exec", `${NAME}-edge`, "sh", "-c", script);
const drift = async () => {
  const { stdout } = await firsthop("drift", "--json");
  return JSON.parse(stdout).drift.map(({ kind, what }) => `${kind} ${what}`);
};
const turnOn = async () => {
  const flags = [
    "--page",
    "page.html",
    "--retry-after",
    "10m",
    "--allow",
    TEAM,
    "--allow",
    "2001:DB8:7::/48",
  ];
  return succeeded(await firsthop("maintenance", "on", ...flags));
};

async function expectPage(path, options) {
  const { status, headers, text } = await visit(path, options);
  expect({ status, ...headers }).toMatchObject({
    status: 503,
    "retry-after": "600",
    "cache-control": "no-store",
    "content-type": "text/html; charset=utf-8",
  });
  expect(text === PAGE, text.slice(0, 100)).toBe(true);
}

/** Prints how long it took until visitors got this status without being kept waiting. */
async function untilAnswered(status, label) {
  const started = performance.now();
  const ask = () => visit("/page", { signal: AbortSignal.timeout(500) });
  await eventually(async () => expect((await ask()).status).toBe(status));
  console.log(`${label}: ${status} after ${((performance.now() - started) / 1000).toFixed(1)} s`);
}

const step = story();

beforeAll(async () => {
  [pebble] = await Promise.all([startPebble(), buildFixture()]);
  project.write(".env.paused", "").write("page.html", `\uFEFF${PAGE}`).write("root.pem", pebble.root);
  project.env.NODE_EXTRA_CA_CERTS = project.path("root.pem");
  await describe().init("paused");
  await project.apply("paused");
  await eventually(() => visit("/healthz"));
});

afterAll(async () => {
  await Promise.all([pebble.stop(), wipe(NAME)]);
  project.remove();
});

step("with no flags, everyone gets the standard page by the time the command returns", async () => {
  const started = performance.now();
  const said = succeeded(await firsthop("maintenance", "on"));
  console.log(`${said}\nIt took ${Math.round(performance.now() - started)} ms.`);
  const { status, headers, text } = await visit("/page", { from: TEAM });
  expect([status, headers["retry-after"]]).toEqual([503, "300"]);
  expect(text).toContain("<h1>Down for maintenance</h1>");
});

step("the team's page answers every request as it was written, and only the team gets in", async () => {
  await turnOn();
  for (const method of ["GET", "PUT", "DELETE", "OPTIONS"]) await expectPage("/page?a=1", { method });
  await expectPage("/api/limited", { body: "note", headers: { expect: "100-continue" } });
  for (const path of ["/", "/routes.yml", "/healthz"]) await expectPage(path);
  await expectPage("/page", { headers: { range: "bytes=0-9", cookie: `a=${"b".repeat(12_000)}` } });
  await expectPage("/page", { headers: { connection: "upgrade", upgrade: "websocket" } });
  await expectPage("/page", { headers: { "x-real-ip": TEAM, "x-forwarded-for": TEAM } });
  expect((await visit("/page", { method: "HEAD" })).status).toBe(503);
  await Promise.all(Array.from({ length: 60 }, () => expectPage("/page")));

  for (let replica = 0; replica < 2; replica++)
    expect((await visit("/pages", { from: TEAM })).text).toBe("0");
  expect((await visit("/headers", { from: TEAM })).json()["x-real-ip"]).toBe(TEAM);
  expect((await send("http://one.test/page", { to: HOST })).status).toBe(301);
  expect((await visit("/", { domain: "other.test", rejectUnauthorized: false })).status).toBe(404);
});

step("the page is behind the flood limit", async () => {
  const from = newClient();
  const answers = await Promise.all(Array.from({ length: 90 }, () => visit("/", { from, method: "HEAD" })));
  expect(statusesOf(answers)).toEqual(["429", "503"]);
});

step("status shows it, it is no drift, and verify says why it cannot check", async () => {
  const status = succeeded(await firsthop("status"));
  expect(status).toContain("paused (https://one.test): in maintenance");
  expect(status).toContain(`Let in: ${TEAM}, 2001:db8:7::/48.`);
  expect(await drift()).toEqual([]);
  const verified = await firsthop("verify", "--connect", HOST);
  expect([verified.code, verified.output]).toEqual([1, expect.stringContaining("is in maintenance")]);
});

step("changes by hand are drift, and a deploy with a new domain mends them and lets nobody in", async () => {
  await inEdge(`sed -i '2s/"600"/"7"/' ${FILE}; cd /routes/pages; echo x >${NAME}.html; echo '{}' >x.yml`);
  expect(await drift()).toEqual(
    expect.arrayContaining([
      `routes-file ${FILE}`,
      `routes-file /routes/pages/${NAME}.html`,
      "routes-extra-file /routes/pages/x.yml",
    ]),
  );

  const asking = (domain) => ({
    everyMs: 20,
    send: () => visit("/page", { domain, method: "HEAD", rejectUnauthorized: false }),
  });
  const load = steadyLoad({ one: asking("one.test"), two: asking("two.test") });
  const output = await describe({ domain: "two.test" }).apply("paused").finally(load.stop);
  expect(output).toContain("Maintenance is still on");
  expect(statusesOf(load.answers)).toEqual(["404", "503"]);
  // Its certificate is ordered while the page is up.
  await eventually(() => expectPage("/page", { domain: "two.test" }));
  expect((await visit("/page", { domain: "two.test", from: TEAM })).status).toBe(200);
  expect(await drift()).toEqual([]);
});

step("the page outlasts a new edge and a restart of the engine", async () => {
  await describe({ edge: { memoryMb: 200 } }).apply("paused");
  await expectPage("/page");
  await labHost("stop", "1");
  await labHost("up", "1", "--experimental", "--ip6tables");
  await eventually(() => expectPage("/page"));
});

step("without its server the page is still a 503, and status says so", async () => {
  await inEdge(
    'cd /proc; for id in [0-9]*; do [ "$(readlink $id/exe)" != /routes/busybox ] || kill $id; done',
  );
  const { status, headers } = await visit("/page");
  expect([status, headers["retry-after"]]).toEqual([503, "600"]);
  expect((await firsthop("status")).output).toContain("without its page");
  await turnOn();
  await expectPage("/page");
});

step("off lets everyone in, can be repeated, and leaves no drift", async () => {
  await eventually(async () => succeeded(await firsthop("status")));
  succeeded(await firsthop("maintenance", "off"));
  expect((await visit("/page")).status).toBe(200);
  const again = await firsthop("maintenance", "off", "--json");
  expect(JSON.parse(again.stdout)).toEqual({ environment: "paused", maintenance: null, problems: [] });
  expect(await drift()).toEqual([]);
});

async function expect503WithoutReplicas() {
  const ids = (await containers(NAME, "app")).map(({ Id }) => Id);
  const ask = (path) =>
    Promise.all(ids.map((id) => docker("exec", id, "wget", "-qO-", `http://127.0.0.1:3000${path}`)));
  const start = () => docker("start", ...ids).then(() => eventually(() => ask("/healthz")));
  const faults = {
    killed: [() => docker("kill", ...ids), start],
    frozen: [() => docker("pause", ...ids), () => docker("unpause", ...ids)],
    unhealthy: [() => ask("/toggle-health"), () => ask("/toggle-health")],
  };
  for (const [name, [bringAbout, lift]] of Object.entries(faults)) {
    await bringAbout();
    await untilAnswered(503, `${ids.length} ${name}`);
    await lift();
    await untilAnswered(200, `${ids.length} no longer ${name}`);
  }

  await ask("/delay-health?ms=5000");
  const load = steadyLoad({ page: { everyMs: 100, send: () => visit("/page") } });
  await eventually(() => expect(load.answers.length).toBeGreaterThan(120)).finally(load.stop);
  expect(statusesOf(load.answers)).toEqual(["200"]);
  await ask("/delay-health?ms=0");
}

step("with neither replica healthy visitors get 503, while slow ones still serve", expect503WithoutReplicas);

step("likewise with one replica, whose release fails no request", async () => {
  const load = steadyLoad({ page: { everyMs: 50, send: () => visit("/page") } });
  await describe({ edge: { memoryMb: 200 }, app: { replicas: 1 } })
    .apply("paused")
    .finally(load.stop);
  expect(statusesOf(load.answers)).toEqual(["200"]);
  await expect503WithoutReplicas();
});
