/** drift, its repair, the live plan and verify, on one environment that is meddled with by hand. */

import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer } from "node:net";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { KINDS, SWARM_KINDS } from "../../cli/review/drift/kinds.ts";
import {
  FAILED_RELEASE,
  findingFor,
  HAND_SECRET,
  IN_PLACE,
  LOCKED_OUT,
  RECREATED,
  REMOVED,
  Site,
} from "../support/hand-changes.ts";
import { send } from "../support/http.ts";
import { containers, docker, envOf, HOST, labHost, newClient, OUTSIDE } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { startSshd } from "../support/sshd.ts";
import { story } from "../support/story.ts";
import { buildFixture, fixtureEnvironment, SECRETS } from "./fixture/index.ts";

const site = new Site("drift", 8400);
const HTTPS_PORT = 8401;
const secrets = [HAND_SECRET, ...Object.values(SECRETS), "PRIVATE KEY"];
let sshd;
let settings;

const leaked = (text) => secrets.filter((secret) => text.includes(secret));
const visit = (path) =>
  send(`https://app.test:${HTTPS_PORT}${path}`, {
    to: HOST,
    from: newClient(),
    ca: site.project.read("authority.pem"),
  });
const overSsh = () => ({ DOCKER_HOST: sshd.settings.engine });
const firsthop = (env, command, ...args) =>
  site.project.run("firsthop", [command, site.id, ...args], { env });
const sound = () => site.describe(settings).ensure(site.id);
const withNoLimiter = () =>
  site.describe({ ...settings, app: { readOnly: false, env: { BEHAVIOUR: "no-limiter" } } }).ensure(site.id);
const expectNoDrift = async () =>
  expect(await site.drift()).toMatchObject({
    code: 0,
    drift: [],
    undeployed: { changes: [], addresses: [] },
  });

async function verify(env, ...args) {
  const trust = { NODE_EXTRA_CA_CERTS: site.project.path("authority.pem") };
  const { code, stdout } = await firsthop({ ...trust, ...env }, "verify", "--json", ...args);
  const { checks, error } = JSON.parse(stdout);
  return { code, error, ...Object.fromEntries(checks?.map(({ check, result }) => [check, result]) ?? []) };
}

beforeAll(async () => {
  [sshd] = await Promise.all([startSshd(2240), buildFixture()]);
  settings = { ssh: sshd.settings.ssh, postgres: { extensions: ["intagg"] } };
  await site.deploy(settings);
  secrets.push(envOf((await containers(site.name, "app"))[0]).EDGE_SECRET);
});

afterAll(async () => {
  await Promise.all([site.remove(), sshd?.stop()]);
});

test("there is no false alarm after a fresh deploy", async () => {
  await sound();
  await expectNoDrift();
});

describe("verify", () => {
  test("passes a sound environment", async () => {
    await sound();
    const checks = ["tls", "limiter", "forged-address", "true-address", "refusal", "closed-ports"];
    expect(await verify({}, "--connect", HOST)).toEqual({
      code: 0,
      ...Object.fromEntries(checks.map((check) => [check, "passed"])),
    });
  });

  test("fails on a proxy in front of Traefik, an untrusted certificate and an open store port", async () => {
    await sound();
    const proxy = createServer((client) => {
      const edge = connect({ host: HOST, port: HTTPS_PORT, localAddress: "203.0.113.200" });
      client
        .on("error", () => {})
        .pipe(edge.on("error", () => {}))
        .pipe(client);
    }).listen(8405, OUTSIDE);
    const store = createServer((client) => client.destroy()).listen(5432, OUTSIDE);
    await Promise.all([once(proxy, "listening"), once(store, "listening")]);
    try {
      expect(
        await verify({ ...overSsh(), NODE_EXTRA_CA_CERTS: "" }, "--connect", `${OUTSIDE}:8405`),
      ).toMatchObject({
        code: 2,
        limiter: "passed",
        "true-address": "failed",
        tls: "failed",
        "closed-ports": "failed",
      });
    } finally {
      proxy.close();
      store.close();
    }
  });
});

test("an unreachable engine or a missing state is a failure, never no drift", async () => {
  await sound();
  const unreachable = await firsthop({ DOCKER_HOST: `unix://${site.project.path("absent.sock")}` }, "drift");
  expect(unreachable).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("does not answer"),
  });
  const stranger = new Project().describe({ absent: fixtureEnvironment(8199) });
  const { code, stdout } = await stranger.firsthop("drift", "absent", "--json");
  stranger.remove();
  const stateless = { code, ...JSON.parse(stdout) };
  expect(stateless).toMatchObject({ code: 1, error: expect.stringContaining("is missing") });
});

test("the state is read from a remote backend too", async () => {
  await sound();
  const server = createHttpServer((_request, response) => response.end(site.state())).listen(0, "127.0.0.1");
  await once(server, "listening");
  const address = `http://127.0.0.1:${server.address().port}/state`;
  site.describe({ ...settings, backend: { http: { address, lock_address: address } } });
  const report = await site.drift();
  site.describe(settings);
  server.close();
  expect(report).toMatchObject({ code: 0, drift: [] });
});

describe("changes to running containers", () => {
  const snapshot = async () => ({
    state: site.state(),
    containers: (await containers(site.name)).map(({ Id, Name, State, HostConfig, NetworkSettings }) => [
      [Id, Name, State.Status, State.StartedAt],
      [HostConfig, NetworkSettings.Networks],
    ]),
    files: await docker("exec", `${site.name}-edge`, "sh", "-c", "sha256sum /routes/*.yml"),
    valkey: await site.valkey("CONFIG", "GET", "maxmemory-policy"),
  });
  const step = story();
  let before;
  let found;

  beforeAll(async () => {
    await sound();
    await site.removeForeigners();
    await visit("/healthz");
    await site.sql("create table kept as select 'row' as value");
    await site.healthy();
    await site.foreign("drift-scraper", "--network", `${site.name}-metrics`);
    // What is written after this is in memory alone.
    await site.valkey("CONFIG", "SET", "appendonly", "no");
    await site.valkey("SET", "kept", "unsaved");
    for (const change of IN_PLACE) await change.make(site);
    for (const change of IN_PLACE) await change.settle?.(site);
    before = await snapshot();
    const { code, stdout } = await firsthop(overSsh(), "drift", "--json");
    found = { code, printed: stdout, ...JSON.parse(stdout) };
  });

  test.for(IN_PLACE)("$kind is found, over SSH", (change) =>
    expect(found.drift).toContainEqual(findingFor(change)),
  );

  test("findings give expected and actual, and no secret", () => {
    expect(found.code).toBe(2);
    expect(found.drift).toContainEqual(
      expect.objectContaining({
        subject: `${site.name}-valkey`,
        expected: "noeviction",
        actual: "allkeys-lru",
      }),
    );
    expect(leaked(found.printed)).toEqual([]);
    expect(found.printed).not.toContain("drift-scraper");
  });

  step(
    "undeployed changes are told apart, the live plan explains them, and a repair will not deploy them",
    async () => {
      const override = '({ drift }) => drift.services.valkey.addOverride("cpu_shares", 512)';
      site.describe({ ...settings, limits: { credentialIp: { limit: 30, window: "10s" } } }, override);
      const [drift, plan, repair] = [
        await site.drift(),
        await site.firsthop("plan"),
        await site.drift("--repair", "--yes"),
      ];
      site.describe(settings);

      expect(drift.drift).toEqual(found.drift);
      expect(drift.undeployed.changes).toEqual(["sign-in limit 3 → 30 per 10 s: looser"]);
      expect(drift.undeployed.addresses).toContain("docker_container.valkey");
      expect(plan.code, plan.output).toBe(2);
      expect(plan.stdout).toContain("- sign-in limit 3 → 30 per 10 s: looser");
      expect(plan.stdout).toContain("cpu_shares = 512");
      expect(plan.stdout).toContain("changes in RATE_LIMITS");
      expect(leaked(plan.output)).toEqual([]);
      expect(repair).toMatchObject({ code: 1, error: expect.stringContaining("a repair would deploy them") });
    },
  );

  step(
    "drift, plan, cdktf diff and a declined repair touch nothing, not even a stopped container",
    async () => {
      succeeded(await site.project.run("cdktf", ["diff", site.id]));
      const declined = await site.project.run("firsthop", ["drift", site.id, "--repair"], { input: "n\n" });
      expect(declined.code).toBe(1);
      expect(declined.stderr).toMatch(/To repair:.*Terraform: recreate.*Nothing was changed/s);
      expect(JSON.stringify(before)).toContain('"exited"');
      expect(await snapshot()).toEqual(before);
    },
  );

  step("a repair restores all that the kit owns, keeps the data and leaves foreign containers", async () => {
    const { code, drift, error } = await site.drift("--repair", "--yes");
    expect(error).toBeUndefined();
    expect(drift.map(({ kind }) => kind).sort()).toEqual(["foreign-container", "foreign-mount"]);
    expect(code).toBe(2);
    expect(await site.valkey("GET", "kept")).toBe("unsaved");
    expect(await site.sql("select value from kept")).toBe("row");
    expect((await visit("/healthz")).status).toBe(200);
    expect((await site.foreigners()).sort()).toEqual(["drift-debug", "drift-reader", "drift-scraper"]);
    await site.removeForeigners();
  });
});

describe("containers made anew, and things taken away", () => {
  let found;
  let usurped;

  beforeAll(async () => {
    await sound();
    await site.valkey("SET", "also-kept", "yes");
    await site.recreate(
      site.container("app"),
      RECREATED.map(({ edit }) => edit),
    );
    await docker("exec", site.container("app"), "sh", "-c", "echo >>/etc/passwd; echo >/new-file");
    usurped = site.container("worker_jobs", 1);
    await docker("rm", "-f", usurped);
    await site.foreign(usurped, "--network=none");
    for (const change of [...REMOVED, LOCKED_OUT]) await change.make(site);
    found = await site.drift("--repair", "--yes");
  });

  test.for([...RECREATED, ...REMOVED, LOCKED_OUT])("$kind is found", ({ kind, what }) => {
    expect(found.printed).toMatch(new RegExp(`  ${kind} at \\S+: ${what.replace(/[()]/g, "\\$&")}\n`));
  });

  test("an edited file of the image is found, a new one is not, and no secret shows", () => {
    expect(found.printed.match(/(?<=container-files at \S+ ).*/g)).toEqual(["/etc/passwd"]);
    expect(leaked(found.printed)).toEqual([]);
  });

  test("a Valkey that cannot be saved is not replaced until it is stopped; then all is repaired", async () => {
    expect(found).toMatchObject({ code: 1, error: expect.stringContaining("may not all be on its volume") });
    await docker("stop", `${site.name}-valkey`);
    expect(await site.drift("--repair", "--yes")).toMatchObject({ code: 0, drift: [] });
    expect(await site.valkey("GET", "also-kept")).toBe("yes");
    expect((await visit("/healthz")).status).toBe(200);
    expect(await site.foreigners()).toEqual([expect.stringContaining(`${usurped}-set-aside`)]);
    expect(await site.project.pendingChanges(site.id)).toBe("");
  });
});

test("a failed release is reported as that alone, even with no image named", async () => {
  await sound();
  await FAILED_RELEASE.make(site);
  site.describe({ app: { image: undefined } });
  const { drift, undeployed } = await site.drift();
  expect(drift).toEqual([findingFor(FAILED_RELEASE)]);
  expect(undeployed.unknown).toContain("app.image");
});

test("there is no false alarm after a release and an AOF rewrite", async () => {
  await withNoLimiter();
  await site.valkey("BGREWRITEAOF");
  await vi.waitFor(
    async () =>
      expect(await site.valkey("INFO", "persistence")).toMatch(/aof_rewrite_in_progress:0.*aof_rewrites:1/s),
    30_000,
  );
  await expectNoDrift();
});

test("verify fails on an app with no limiter", async () => {
  await withNoLimiter();
  expect(await verify({}, "--connect", HOST)).toMatchObject({ code: 2, limiter: "failed", tls: "passed" });
});

test("there is no false alarm after an engine restart", async () => {
  await withNoLimiter();
  await labHost("stop", "1");
  await labHost("up", "1", "--experimental", "--ip6tables");
  await expectNoDrift();
});

test("every kind of drift has a hand change here, or in the Swarm suite", () => {
  const tested = [...IN_PLACE, ...RECREATED, ...REMOVED, LOCKED_OUT, FAILED_RELEASE].map(({ kind }) => kind);
  expect([...new Set(tested), ...Object.keys(SWARM_KINDS)].sort()).toEqual(Object.keys(KINDS).sort());
});
