/** `firsthop deploy`, `rollback` and `destroy`, through one environment's life. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { buildFixture, FIXTURE_IMAGE, SECRETS } from "../deployed/fixture/index.ts";
import { containers, docker, everything, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { Releases } from "../support/releases.ts";
import { REPO } from "../support/run.ts";
import { story } from "../support/story.ts";

const ID = "shipped";
const project = new Project(SECRETS);
const site = new Releases(project, ID, 8236);
const MAIN = `${REPO}/dist/cli/main.js`;
const step = story();

const linesOf = (text) => text.trimEnd().split("\n");
const serving = async () => (await site.json("/healthz")).release;
const version = () => site.json("/env?name=VERSION");
const locks = () => docker("ps", "-aq", "--filter", `name=${site.name}-lock`);
const plans = () =>
  readdirSync(project.path(".firsthop"), { recursive: true }).filter((name) => /tfplan/.test(name));
const printed = (output, cue) =>
  vi.waitFor(() => expect(output()).toMatch(cue), { timeout: 120_000, interval: 10 });

/** The app, built from a Dockerfile that says which version it is. */
function built(number, changes = {}) {
  mkdirSync(project.path("source"), { recursive: true });
  project.write("source/Dockerfile", `FROM ${FIXTURE_IMAGE}\nENV VERSION=v${number}\n`);
  const app = { image: undefined, build: { context: "source" }, ...changes.app };
  return site.describe("built", { ...changes, app });
}

/** A deploy whose question the test answers when it likes. */
async function asking() {
  const env = { ...process.env, ...project.env };
  const child = spawn("node", [MAIN, "deploy", ID], { cwd: project.directory, env });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  const done = once(child, "close").then(([code]) => ({ code, output }));
  await printed(() => output, /\[y\/N\]/);
  return { child, done, output: () => output };
}

async function interruptedAt(stage, signal = "SIGINT") {
  const deploy = project.startShipping("deploy", ID, "--json");
  await printed(deploy.output, stage);
  deploy.child.kill(signal);
  const { code, stdout } = await deploy.done;
  expect(await locks()).toBe("");
  expect(plans()).toEqual([]);
  return { code, events: linesOf(stdout).map((line) => JSON.parse(line)) };
}

beforeAll(buildFixture);

afterAll(async () => {
  await wipe(site.name);
  project.remove();
});

step("a first deploy asks before it changes anything, and an unfit secret is named", async () => {
  const refused = await site.describe("r0").firsthop("deploy", ID);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("Nothing was changed") });
  expect(refused.stdout).toContain("the whole environment is new");
  expect(linesOf(refused.output).length).toBeLessThan(15);

  const env = { TF_VAR_EDGE_SECRET: "short" };
  const lacking = await project.run("node", [MAIN, "deploy", ID, "--yes"], { env });
  expect(lacking).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^The secret EDGE_SECRET is under 32 characters/),
  });
  expect(await everything(site.name)).toEqual([]);
  expect(plans()).toEqual([]);

  succeeded(await project.run("node", [MAIN, "deploy", ID], { input: "Y\r\n" }));
  expect(await serving()).toBe("r0");
});

step("a release prints at most 25 lines, and fails no request", async () => {
  await site.withoutLosingRequests(async () => {
    const output = await site.describe("r1").ship(ID);
    expect(linesOf(output).length).toBeLessThanOrEqual(25);
    expect(output).toContain("`app.env.RELEASE` `r0` → `r1`");
    expect(output.match(/(?<=^✓ )\D+(?= +\d+\.\d s$)/gm).map((title) => title.trim())).toEqual([
      "Plan",
      "Migrate",
      "Start the release",
      "Switch the routes",
      "Watch the new release",
      "Drain the old release",
      "Remove the old release",
    ]);
  });
  expect(await serving()).toBe("r1");
  await site.expectNoStrays();
  expect(await locks()).toBe("");
});

step("it alternates with cdktf deploy, with an empty plan between them", async () => {
  expect(await project.deploy(ID)).toContain("No changes.");
  await site.describe("r2").deploy(ID);
  expect(await project.ship(ID)).toContain(`${ID} is up to date`);
  expect(await serving()).toBe("r2");
});

step("what is missing from the host is put back, although the plan trusts the state", async () => {
  await docker("rm", "-f", (await containers(site.name, "worker"))[0].Id);
  const output = await project.ship(ID, "--verbose");
  expect(output).toMatch(/# docker_container\.worker_jobs\[0\] will be created.*Creation complete/s);
  for (const secret of Object.values(SECRETS)) expect(output).not.toContain(secret);
  await site.expectNoStrays();
});

step("a failure gives its cause once, and then what is serving", async () => {
  const crash = await site.describe("broken", { BEHAVIOUR: "crash" }).startShipping("deploy", ID).done;
  expect(crash.code).toBe(1);
  expect(crash.output.match(/Its last log lines/g)).toHaveLength(1);
  expect(crash.output).toMatch(/✗ Start the release.*crashed.*Cannot start with redis:\/\/app:\*\*\*@/s);
  expect(linesOf(crash.stderr).at(-1)).toMatch(
    /^Still serving: release \S+ \(firsthop-lab\/fixture:1.0.0\)\.$/,
  );
  expect(crash.output).not.toMatch(/local-exec|provisioner/);

  const migration = site
    .describe("broken", { BEHAVIOUR: "bad-migration" })
    .startShipping("deploy", ID, "--json");
  const events = linesOf((await migration.done).stdout).map((line) => JSON.parse(line));
  expect(events).toContainEqual({ event: "ended", stage: "Migrate", ok: false, seconds: expect.any(Number) });
  expect(events.at(-1)).toEqual({
    event: "failed",
    error: expect.stringMatching(/^The migration exited with 1.*relation "missing" does not exist/s),
    serving: expect.stringContaining("Still serving"),
  });
  expect(await serving()).toBe("r2");
});

step("Ctrl-C leaves the old release serving, and no lock", async () => {
  await site.withoutLosingRequests(async () => {
    site.describe("cut", { BEHAVIOUR: "unhealthy" });
    const starting = await interruptedAt(/Executing: [^\n]*switch/);
    expect(starting.code).toBe(1);
    expect(starting.events.at(-1)).toMatchObject({
      error: "The deploy was interrupted.",
      serving: expect.stringContaining("Still serving"),
    });
    await site.expectNoStrays();

    site.describe("cut", { BEHAVIOUR: "slow-migration" });
    expect((await interruptedAt(/Migrating/, "SIGTERM")).code).toBe(1);
    expect((await interruptedAt(/"stage":"Plan"/)).events.at(-1).error).toContain("Nothing was changed");
  });
  expect(await serving()).toBe("r2");

  site.describe("stopped", { BEHAVIOUR: "slow-migration", app: { stopFirst: true } });
  await interruptedAt(/Migrating/);
  await vi.waitFor(async () => expect(await serving()).toBe("r2"), { timeout: 60_000, interval: 200 });
  expect(await site.json("/records")).not.toContain("migration stopped");
});

step("Ctrl-C waits for a server that is being replaced, and for a release that has the traffic", async () => {
  site.describe("r3", { valkey: { maxMemoryMb: 280 }, BEHAVIOUR: "slow-migration" });
  const replacing = await interruptedAt(/"started","stage":"Start the servers"/);
  expect(replacing.events).toContainEqual({
    event: "notice",
    text: expect.stringContaining("being replaced"),
  });
  expect(replacing.code).toBe(1);
  expect((await containers(site.name, "valkey")).map(({ State }) => State.Running)).toEqual([true]);
  expect(await serving()).toBe("r2");

  site.describe("r3", { allowDataLoss: ["valkey"] });
  const switching = await interruptedAt(/"started","stage":"Switch the routes"/);
  expect(switching).toMatchObject({ code: 0 });
  expect(await serving()).toBe("r3");
  await site.expectNoStrays();
  succeeded(await project.firsthop("drift", ID));
});

step("two at once cannot mix, and a plan that was overtaken is shown again", async () => {
  site.describe("asked");
  const slow = await asking();
  expect(await locks()).toBe("");

  site.describe("first", { BEHAVIOUR: "slow-migration" });
  const first = project.startShipping("deploy", ID);
  await printed(first.output, /Migrating/);
  const second = await site.describe("second").ship(ID);
  succeeded(await first.done);
  expect(second).toMatch(/is held by a deploy.*`first` → `second`/s);
  expect(await serving()).toBe("second");

  slow.child.stdin.write("y\n");
  await printed(slow.output, /that plan is void.*`second` → `asked`.*\[y\/N\]/s);
  expect(await serving()).toBe("second");
  slow.child.stdin.end("y\n");
  succeeded(await slow.done);
  expect(await serving()).toBe("asked");
  await site.expectNoStrays();
});

step("a rollback under load needs no source, runs no migration and fails no request", async () => {
  expect((await project.startShipping("rollback", ID).done).stderr).toContain("no earlier image");
  for (const number of [1, 2, 3]) await built(number).ship(ID);
  expect(await version()).toBe("v3");
  const migrations = async () => (await site.json("/records")).filter((id) => id.startsWith("migration"));
  const before = await migrations();
  rmSync(project.path("source"), { recursive: true });

  await site.withoutLosingRequests(async () => {
    const output = succeeded(await project.startShipping("rollback", ID).done);
    expect(output).not.toMatch(/built|Build|Migrate|app\.build/);
    expect(await version()).toBe("v2");
    succeeded(await project.startShipping("rollback", ID).done);
    expect(await version()).toBe("v1");
  });
  expect(await migrations()).toEqual(before);
  await site.expectNoStrays();
});

step("status and plan say that the host is behind, and a repair keeps it there", async () => {
  built(3);
  expect((await project.firsthop("status", ID)).stdout).toMatch(/rolled back/i);
  const plan = await project.firsthop("plan", ID);
  expect(plan).toMatchObject({ code: 2, stdout: expect.stringContaining("the host is behind the code") });
  expect(plan.stdout).not.toContain("`app.migrate`");
  succeeded(await project.firsthop("drift", ID));

  await docker("stop", "-t", "0", (await containers(site.name, "worker"))[0].Id);
  succeeded(await project.firsthop("drift", ID, "--repair", "--yes"));
  expect(await version()).toBe("v1");
});

step("a rollback goes to a named release, restarts no server, and is undone by a deploy", async () => {
  const { releases } = JSON.parse(succeeded(await project.firsthop("releases", ID, "--json")));
  const original = releases.find(({ image, outcome }) => image === FIXTURE_IMAGE && outcome === "replaced");
  const unknown = await project.startShipping("rollback", ID, "nonesuch").done;
  expect(unknown).toMatchObject({ code: 1, stderr: expect.stringContaining('"nonesuch"') });

  const started = await site.serviceStarts();
  const risky = await built(3, { valkey: { maxMemoryMb: 300 } }).startShipping("rollback", ID, original.id)
    .done;
  expect(risky).toMatchObject({ code: 1, stderr: expect.stringContaining("`valkey.maxMemoryMb`") });

  succeeded(await built(3).startShipping("rollback", ID, original.id).done);
  expect(await version()).toBe(null);
  expect(await site.serviceStarts()).toEqual(started);

  await project.deploy(ID);
  expect(await version()).toBe("v3");
  expect(await project.ship(ID)).toContain("up to date");
  expect((await project.firsthop("status", ID)).stdout).not.toMatch(/rolled back/i);
});

step("with OpenTofu, a destroy spares the data unless it may go", async () => {
  project.env.TERRAFORM_BINARY_NAME = "tofu";
  const guarded = await project.startShipping("destroy", ID).done;
  expect(guarded).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('add "postgres" to allowDataLoss'),
  });
  expect(await version()).toBe("v3");

  const output = succeeded(await built(3, { allowDataLoss: true }).startShipping("destroy", ID).done);
  expect(output).toContain("would be DELETED");
  expect(await everything(site.name)).toEqual([]);
});
