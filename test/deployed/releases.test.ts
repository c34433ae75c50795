import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { containers, docker, envOf, everything, IMAGES, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { Releases } from "../support/releases.ts";
import { must } from "../support/run.ts";
import { story } from "../support/story.ts";
import { buildFixture, SECRETS } from "./fixture/index.ts";

const project = new Project(SECRETS);
const site = new Releases(project, "shop", 8110);
const patiently = (check) => vi.waitFor(check, { timeout: 60_000, interval: 100 });

/** Kills a deploy, and all that it started, once it has printed `cue`. */
async function killDeployAt(cue) {
  succeeded(await project.synth());
  const deploy = project.start("terraform", ["-chdir=cdktf.out/stacks/shop", "apply", "-auto-approve"], {
    detached: true,
  });
  await vi.waitUntil(() => cue.test(deploy.output()) || deploy.child.exitCode !== null, {
    timeout: 120_000,
    interval: 10,
  });
  expect(deploy.output()).toMatch(cue);
  process.kill(-deploy.child.pid, "SIGKILL");
  await deploy.done;
}

const step = story();
// A test may have to take the steps first.
vi.setConfig({ testTimeout: 900_000 });

beforeAll(buildFixture);

afterAll(async () => {
  await wipe(site.name);
  project.remove();
});

step("a first deploy that is killed midway is completed by the next", async () => {
  await site.describe("r0").init("shop");
  await killDeployAt(/docker_network\.\w+: Creation complete/);
  await killDeployAt(/docker_container\.\w+: Creation complete/);

  await project.deploy("shop");
  expect(await site.json("/healthz")).toEqual({ release: "r0" });
  await site.expectNoStrays();
  expect((await everything(site.name)).filter((name) => name.endsWith("-data"))).toHaveLength(1);
});

const shipped = step(
  "three releases under load fail no request and repeat none, and each migrates once",
  async () => {
    await site.shipUnderLoad(3);
    const migrations = (await site.json("/records")).filter((id) => id.startsWith("migration"));
    expect(migrations.sort()).toEqual(["migration r0", "migration r1", "migration r2", "migration r3"]);
  },
);

async function serving(release, changes) {
  await shipped();
  await site.describe(release, changes).ensure("shop");
}

test("a crashed replica leaves rotation and comes back", async () => {
  await serving("r3");
  const restarts = async () =>
    (await containers(site.name, "app")).map(({ RestartCount }) => RestartCount).sort();
  await site.visit("/exit");
  await patiently(async () => expect(await restarts()).toEqual([0, 1]));
  for (let request = 0; request < 20; request++) expect((await site.visit("/page")).status).toBe(200);
  // Each replica counts its own pages, so only the new process can start again from one.
  const [restarted] = (await containers(site.name, "app")).filter(({ RestartCount }) => RestartCount === 1);
  await patiently(async () => {
    await site.visit("/page");
    expect(await docker("exec", restarted.Id, "wget", "-qO-", "http://127.0.0.1:3000/pages")).not.toBe("0");
  });
});

test("an unhealthy replica gets no requests, and with none healthy the edge answers 503", async () => {
  await serving("r3");
  const [first, second] = await containers(site.name, "app");
  const ask = ({ Id }, path) => docker("exec", Id, "wget", "-qO-", `http://127.0.0.1:3000${path}`);
  const rotationIs = (...expected) =>
    patiently(async () => {
      const service = await docker(
        "exec",
        `${site.name}-edge`,
        "wget",
        "-qO-",
        "http://127.0.0.1:8082/api/http/services/app-healthy@file",
      );
      expect(Object.values(JSON.parse(service).serverStatus).sort()).toEqual(expected);
    });
  const expectServed = async () => {
    for (let request = 0; request < 6; request++) expect((await site.visit("/page")).status).toBe(200);
  };

  await ask(first, "/toggle-health");
  await rotationIs("DOWN", "UP");
  const pages = await ask(first, "/pages");
  await expectServed();
  expect(await ask(first, "/pages")).toBe(pages);

  await ask(second, "/toggle-health");
  await rotationIs("DOWN", "DOWN");
  await patiently(async () => expect((await site.visit("/page")).status).toBe(503));

  for (const replica of [first, second]) await ask(replica, "/toggle-health");
  await rotationIs("UP", "UP");
});

test("each kind of broken release says why and fails no request, and a revert leaves nothing behind", async () => {
  await serving("r3");
  const broken = [
    [
      { BEHAVIOUR: "unhealthy", app: { startTimeout: "4s" } },
      /not healthy within 4 s.*health check said: .*503.*The cache is cold/s,
    ],
    [
      { BEHAVIOUR: "crash" },
      /crashed.*Cannot start with redis:\/\/app:\*\*\*@valkey.*previous release is still serving/s,
    ],
    // The same again: a retry.
    [{ BEHAVIOUR: "crash" }, /crashed/],
    [{ BEHAVIOUR: "loopback" }, /answers itself, but not Traefik/],
    [{ BEHAVIOUR: "bad-worker" }, /worker-jobs-\w+ crashed.*The worker lacks a setting/s],
    [{ BEHAVIOUR: "bad-migration" }, /The migration exited with 1.*relation "missing" does not exist/s],
    [{ app: { image: "127.0.0.1:5999/missing:1.0.0" } }, /unable to pull image/],
    [{ valkey: { image: "127.0.0.1:5999/valkey/valkey:9.9.9" } }, /could not be pulled.*left alone/s],
  ];
  const started = await site.serviceStarts();
  const answers = await site.withoutLosingRequests(async () => {
    for (const [changes, explanation] of broken) {
      const { code, output } = await site.describe("broken", changes).tryApply("shop");
      expect(output).toMatch(explanation);
      expect(output).not.toContain(SECRETS.TF_VAR_VALKEY_PASSWORD);
      expect(code).toBe(1);
      await site.expectNoStrays();
    }
    await site.describe("r3").apply("shop");
  });
  expect(answers.filter(({ text }) => text.includes("broken"))).toEqual([]);
  expect(await site.serviceStarts()).toEqual(started);
  await site.expectNoStrays();
  expect(await project.pendingChanges("shop")).toBe("");
});

test("a release that is killed during its migration, then during its start, is completed by the next", async () => {
  await serving("r3");
  await site.withoutLosingRequests(async () => {
    site.describe("r4", { BEHAVIOUR: "slow-migration" });
    await killDeployAt(/Migrating/);
    await killDeployAt(/docker_container\.\w+\[\d\]: Creation complete/);
    await project.apply("shop");
  });
  expect(await site.json("/healthz")).toEqual({ release: "r4" });
  expect(await site.json("/records")).toContain("migration r4");
  await site.expectNoStrays();
});

test("new flood limits restart nothing", async () => {
  await serving("r4", { BEHAVIOUR: "slow-migration" });
  const starts = async () => (await containers(site.name)).map(({ State }) => State.StartedAt);
  const before = await starts();
  await site.describe("r4", { BEHAVIOUR: "slow-migration", flood: { perSecond: 1 } }).apply("shop");
  const answers = await Promise.all(
    [1, 2, 3, 4, 5, 6].map(() => site.visit("/healthz", { from: "203.0.113.252" })),
  );
  expect(answers.map(({ status }) => status)).toContain(429);
  expect(await starts()).toEqual(before);
});

step("one deploy changes the app, both stores' images and their passwords, and keeps all data", async () => {
  const rebuilt = async (image) => {
    const name = `${image}-rebuilt`;
    await must("docker", ["build", "--tag", name, "-"], { input: `FROM ${image}\nLABEL rebuilt=yes` });
    return { image: name };
  };
  const records = await site.json("/records");
  const started = await site.serviceStarts();
  const [oldApp] = await containers(site.name, "app");
  const [oldWorker] = await containers(site.name, "worker");
  await docker("stop", oldWorker.Id);
  await site.visit("/enqueue?name=waiting");

  const awkward = `p@ss:/?#[] + "double" 'single' \\ \${var.x} %{ if } $$ é\n`;
  project.env.TF_VAR_VALKEY_PASSWORD = `${awkward}valkey`;
  project.env.TF_VAR_POSTGRES_PASSWORD = `${awkward}postgres`;
  const stores = { valkey: await rebuilt(IMAGES.valkey), postgres: await rebuilt(IMAGES.postgres) };
  await site.describe("r5", stores).apply("shop");

  const now = await site.serviceStarts();
  expect([
    now.edge === started.edge,
    now.valkey === started.valkey,
    now.postgres === started.postgres,
  ]).toEqual([true, false, false]);
  expect((await site.json("/records")).sort()).toEqual([...records, "migration r5"].sort());
  await patiently(async () => expect(await site.json("/done")).toEqual(["waiting"]));
  expect((await site.visit("/api/limited", { from: "203.0.113.251" })).status).toBe(429);
  const inside = (role, ...command) => project.run("docker", ["exec", `${site.name}-${role}`, ...command]);
  expect((await inside("valkey", "valkey-cli", "-u", envOf(oldApp).VALKEY_URL, "ping")).output).toContain(
    "WRONGPASS",
  );
  expect((await inside("postgres", "psql", envOf(oldApp).DATABASE_URL)).output).toContain(
    "password authentication failed",
  );
  await site.expectNoStrays();
});

step("destroy, rename and dropping Postgres refuse to remove data until that is allowed", async () => {
  const before = await everything(site.name);
  const refusal = "Instance cannot be destroyed";
  expect((await project.terraform("shop", "destroy", "-auto-approve")).output).toContain(refusal);
  expect((await site.describe("r5", { name: "renamed" }).tryApply("shop")).output).toContain(refusal);
  expect((await site.describe("r5", { postgres: false }).tryApply("shop")).output).toContain(refusal);
  expect(await everything(site.name)).toEqual(before);

  succeeded(await site.describe("r5", { allowDataLoss: true }).synth());
  succeeded(await project.terraform("shop", "destroy", "-auto-approve"));
  expect(await everything(site.name)).toEqual([]);
});
