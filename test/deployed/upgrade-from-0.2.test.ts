/** A host that 0.2.0 deployed and operated, taken to this checkout. It is judged only by what users can see. */
import { existsSync } from "node:fs";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { asVariables, BUCKET_SECRETS, Bucket } from "../support/bucket.ts";
import { send } from "../support/http.ts";
import { containers, docker, HOST, IMAGES, newClient, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { released } from "../support/released.ts";
import { REPO } from "../support/run.ts";
import { story } from "../support/story.ts";
import { buildFixtureFrom, FIXTURE_IMAGE, fixtureEnvironment, MIGRATE, SECRETS } from "./fixture/index.ts";

const PORT = 8232;
const BANNED = "203.0.113.251";
const FOLDER = "backups/before-upgrade";
/** A schedule that never comes, so that the last run is the one that the test began. */
const LEAP_DAY = "0 0 29 2 *";
const bucket = new Bucket(9132);

/** Each firsthop, and the fixture with its limiter. */
const OLD = { source: released("0.2.0"), image: "firsthop-lab/fixture:0.2.0" };
const NEW = { source: REPO, image: FIXTURE_IMAGE };

/** One project with one environment, at <id>.test. */
class Site {
  constructor(id, settings) {
    const project = new Project({ ...SECRETS, ...asVariables(BUCKET_SECRETS) });
    Object.assign(this, { id, settings, project, name: `firsthop-${id}` });
  }

  /** Every later command is that firsthop's too. */
  deploy({ source, image }, RELEASE) {
    const description = fixtureEnvironment(PORT, {
      domain: `${this.id}.test`,
      ...this.settings,
      app: { image, env: { RELEASE }, stopTimeout: "1s", ...this.settings.app },
    });
    return this.project
      .use(source)
      .describe({ [this.id]: description })
      .ship(this.id);
  }

  /** The standard output of a command that must exit with 0. */
  async firsthop(command, ...args) {
    const outcome = await this.project.firsthop(command, this.id, ...args);
    succeeded(outcome);
    return outcome.stdout;
  }

  async report(command, ...args) {
    return JSON.parse(await this.firsthop(command, ...args, "--json"));
  }

  visit(path, from = newClient()) {
    return send(`http://${this.id}.test:${PORT}${path}`, { to: HOST, from });
  }

  /** After a restart, Traefik takes a moment to find the replica healthy. */
  expectToServe(release) {
    const check = async () => expect((await this.visit("/healthz")).json()).toEqual({ release });
    return vi.waitFor(check, { timeout: 60_000, interval: 200 });
  }
}

const owner = new Site("owner", {
  app: { migrate: MIGRATE, volumes: { uploads: "/data" } },
  schedules: { digest: { cron: LEAP_DAY, command: ["node", "--version"] } },
  backups: bucket.settings(),
});
const guest = new Site("guest", { edge: { join: owner.name }, postgres: false });

const inApp = async (script) =>
  docker("exec", (await containers(owner.name, "app"))[0].Id, "sh", "-ec", script);

/** Adds a row and a file. Each backup is taken after another of these, so a restore shows which it was. */
async function write(name) {
  expect((await owner.visit(`/record?id=${name}`)).status).toBe(200);
  await inApp(`mkdir -p /data/notes; echo ${name} >/data/notes/${name}`);
}

async function expectData(names) {
  const rows = (await owner.visit("/records")).json().filter((id) => !id.startsWith("migration"));
  const files = (await inApp("cat /data/notes/*")).split("\n");
  expect({ rows: rows.sort(), files }).toEqual({ rows: names, files: names });
}

/** What 0.2.0 reported before the upgrade. */
const before = {};
const step = story();

beforeAll(async () => {
  await Promise.all([bucket.start(), buildFixtureFrom(OLD), buildFixtureFrom(NEW)]);
  await owner.deploy(OLD, "r1");
  await Promise.all([owner.deploy(OLD, "r2"), guest.deploy(OLD, "g1")]);
  await Promise.all([owner.firsthop("ban", BANNED, "--for", "6h"), owner.firsthop("run", "digest")]);

  await write("1-in-the-folder");
  await owner.firsthop("backup", FOLDER);
  await write("2-in-the-repository");
  await owner.firsthop("backup", "--to-repository");
  await write("3-in-no-old-backup");

  const reports = ["status", "releases", "backups"].map((command) => owner.report(command));
  const [{ schedules, bans }, { releases }, { backups }] = await Promise.all(reports);
  Object.assign(before, { schedules, bans, releases, backups });
  expect(before).toMatchObject({
    schedules: [{ last: { outcome: "succeeded" } }],
    bans: [{}],
    releases: [{ outcome: "serving" }, { outcome: "replaced" }],
    backups: [{ series: expect.any(String) }],
  });
}, 600_000);

afterAll(async () => {
  // The guest's network goes only when the owner's Traefik has left it.
  for (const { name, project } of [owner, guest]) {
    await wipe(name);
    project.remove();
  }
  await bucket.remove();
});

step("the upgrade moves the state to the host, and keeps the rows and the volume's files", async () => {
  const printed = await owner.deploy(NEW, "r3");
  expect(printed).toMatch(
    /^Plan for owner\..*Data at risk: no.*was in \.firsthop\/owner\.tfstate, and is now on the host/ms,
  );
  expect(printed).not.toContain("the secret");
  expect(existsSync(owner.project.path(".firsthop/owner.tfstate"))).toBe(false);
  await owner.expectToServe("r3");
  await expectData(["1-in-the-folder", "2-in-the-repository", "3-in-no-old-backup"]);
});

step("the schedule's last run is known, and the ban is in force", async () => {
  const { schedules, bans } = await owner.report("status");
  const { outcome, startedAt, exitCode } = before.schedules[0].last;
  expect(schedules).toMatchObject([
    { name: "digest", isServing: true, missed: 0, last: { outcome, startedAt, exitCode } },
  ]);
  expect(bans).toMatchObject(before.bans);
  expect((await owner.visit("/page", BANNED)).status).toBe(403);
  expect((await owner.visit("/page")).status).toBe(200);
});

step("the old releases are listed behind the new one", async () => {
  const { releases } = await owner.report("releases");
  expect(releases).toMatchObject([
    { outcome: "serving", image: NEW.image },
    ...before.releases.map(({ id, imageId }) => ({ id, imageId, outcome: "replaced" })),
  ]);
});

step("the guest serves before and after its own upgrade, and neither site has drifted", async () => {
  await guest.expectToServe("g1");
  // It had no backups, and gets the default ones.
  guest.settings.backups = { image: IMAGES.restic };
  await guest.deploy(NEW, "g2");
  await guest.firsthop("backup", "--to-repository");
  await guest.expectToServe("g2");
  for (const { drift, undeployed } of await Promise.all([owner.report("drift"), guest.report("drift")]))
    expect({ drift, undeployed }).toEqual({ drift: [], undeployed: { changes: [], addresses: [] } });
});

step("the repository's old backup is listed, and passes a drill", async () => {
  const [{ series, startedAt, endedAt }] = before.backups;
  expect((await owner.report("backups")).backups).toMatchObject([{ series, startedAt, endedAt }]);

  const { trials } = await owner.report("drill");
  expect(Object.fromEntries(trials.map(({ file, found }) => [file, found]))).toMatchObject({
    "valkey.rdb": { keys: expect.any(Number) },
    // Two migrations and two notes.
    "postgres.dump": { tables: 1, rows: 4 },
    "app.volumes.uploads.tar": { files: 2 },
  });
});

// This comes before the restores, since one from the repository would itself make the host join the series.
step("a new backup joins the same series", async () => {
  await owner.firsthop("backup", "--to-repository");
  const [{ series, startedAt }] = before.backups;
  expect((await owner.report("backups")).backups).toMatchObject([{ series }, { series, startedAt }]);
});

step("the repository's old backup restores", async () => {
  await owner.firsthop("restore", "--from-repository", "--before", before.backups[0].endedAt, "--yes");
  await owner.expectToServe("r3");
  await expectData(["1-in-the-folder", "2-in-the-repository"]);
});

step("the old folder restores", async () => {
  await owner.firsthop("restore", FOLDER, "--yes");
  await owner.expectToServe("r3");
  await expectData(["1-in-the-folder"]);
});
