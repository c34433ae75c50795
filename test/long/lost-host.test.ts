/** The runbook's "The host is lost", from the schedule's own backup. Prints the time that the runbook gives. */
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { buildFixture, fixtureEnvironment, MIGRATE, SECRETS, WORK } from "../deployed/fixture/index.ts";
import { BUCKET_SECRETS, Bucket } from "../support/bucket.ts";
import { send } from "../support/http.ts";
import { containers, docker, envOf, labHost, wipe } from "../support/lab.ts";
import { COUNT_LEDGER, LEDGER, writeLedger } from "../support/ledger.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";

const [ID, NAME, PORT] = ["production", "firsthop-production", 8183];
const FIRST_ENGINE = process.env.DOCKER_HOST;
const bucket = new Bucket(9101);
const projects = [];
let project;
let address;

/** A fresh checkout with the secrets file and no state, whose host is this engine of the lab. */
async function checkOut(engine, changes) {
  process.env.DOCKER_HOST = FIRST_ENGINE.replace(/\d+(?=\/docker\.sock$)/, engine);
  address = `198.51.100.1${engine}`;
  await labHost("up", engine);
  await buildFixture();
  project = new Project();
  projects.push(project);
  const secrets = Object.entries({ ...SECRETS, ...BUCKET_SECRETS });
  project.write(
    ".env.production",
    secrets.map(([name, value]) => `${name.replace("TF_VAR_", "")}="${value}"\r\n`).join(""),
  );
  describe(changes);
}

const describe = (backups, allowDataLoss) =>
  project.describe({
    [ID]: fixtureEnvironment(PORT, {
      secretsFile: ".env.production",
      allowDataLoss,
      app: { migrate: MIGRATE, volumes: { uploads: "/data" }, env: { RELEASE: "r1" }, stopTimeout: "1s" },
      workers: { jobs: { command: WORK } },
      backups: bucket.settings({ cron: "* * * * *", ...backups }),
    }),
  });

const firsthop = (command, ...args) => project.firsthop(command, ID, ...args);
const report = async (...args) => JSON.parse((await firsthop(...args, "--json")).stdout);
const get = async (path) =>
  (await send(`http://${address}:${PORT}${path}`, { headers: { host: "app.test" } })).json();
const inside = async (role, script) =>
  docker("exec", (await containers(NAME, role))[0].Id, "sh", "-ec", script);
const eventually = (check) => vi.waitFor(check, { timeout: 150_000, interval: 1000 });
const manifests = async () =>
  JSON.parse(await bucket.restic("snapshots", "--json", "--no-lock", "--path", "/manifest.json")).map(
    ({ id }) => id,
  );

beforeAll(() => bucket.start());

afterAll(async () => {
  await wipe(NAME).catch(() => {});
  process.env.DOCKER_HOST = FIRST_ENGINE;
  await Promise.all([labHost("stop", "2"), labHost("stop", "3"), bucket.remove()]);
  for (const each of projects) each.remove();
});

const step = story();
let uploaded;
let earlier;
let ledger;
let lostAt;

step("the schedule backs up rows, jobs and uploads, with no command given", async () => {
  await checkOut("2");
  await project.ship(ID);
  await get("/record?id=a-row-worth-keeping");
  await get("/enqueue?name=a-job-that-is-done&ms=0");
  await get("/enqueue?name=a-job-that-waits&ms=3600000");
  await eventually(async () => expect(await get("/done")).toEqual(["a-job-that-is-done"]));
  await inside(
    "app",
    "cd /data; mkdir ann; echo an-upload-worth-keeping >ann/letter.txt; head -c 5000000 /dev/urandom >photo",
  );
  uploaded = await inside("app", "cd /data; md5sum ann/* photo");
  const written = Date.now();
  await eventually(async () =>
    expect(Date.parse((await report("status")).backups.lastGood?.startedAt)).toBeGreaterThan(written),
  );
  expect(succeeded(await firsthop("status"))).toMatch(/Backups \(UTC\): last good .* ago\), 5\.\d MB/);
  expect((await report("drift")).drift).toEqual([]);
});

step("nothing in the bucket can be read, and only the backups have its keys", async () => {
  expect(
    await bucket.restic("dump", "--no-lock", "--path", "/postgres.dump", "latest", "/postgres.dump"),
  ).toContain("a-row-worth-keeping");
  const words = ["worth-keeping", "a-job-that", "letter.txt", "PGDMP", "postgres.dump", NAME];
  expect(words.filter((word) => bucket.contains(word))).toEqual([]);
  const all = await containers(NAME);
  const knows = (container) =>
    Object.values(BUCKET_SECRETS).some((secret) => JSON.stringify(container).includes(secret));
  expect(all.filter(knows).map(({ Name }) => Name)).toEqual([`/${NAME}-agent`]);
  const [backup] = all.filter(knows);
  expect(backup.Mounts.filter(({ Type }) => Type === "bind")).toEqual([]);
  expect(Object.keys(backup.NetworkSettings.Networks).sort()).toEqual([
    `${NAME}-metrics`,
    `${NAME}-outbound`,
  ]);
  expect(Object.keys(envOf(backup)).filter((name) => /POSTGRES|VALKEY|DATABASE/.test(name))).toEqual([]);
});

step("a new, empty host serves nothing, and neither buries nor prunes the lost one's backups", async () => {
  await docker("exec", `${NAME}-postgres`, "psql", "-c", LEDGER, "app");
  ledger = writeLedger(NAME);
  // No later backup, so that only the log can have these rows.
  await describe({ cron: "0 0 29 2 *" }, ["backups.cron"]).ship(ID);
  await sleep(85_000);
  lostAt = Date.now();
  await docker("kill", ...(await containers(NAME)).map(({ Id }) => Id));
  await ledger.stop();
  await wipe(NAME);
  await labHost("stop", "2");
  earlier = await manifests();

  await checkOut("3", { keep: { last: 1, hourly: 0, daily: 0, weekly: 0, monthly: 0 } });
  const began = performance.now();
  expect(await project.ship(ID)).toContain("not serving");
  console.log(`The deploy took ${Math.round((performance.now() - began) / 1000)} s.`);
  expect(
    (await send(`http://${address}:${PORT}/records`, { headers: { host: "app.test" } })).status,
  ).toBeGreaterThanOrEqual(500);
  await eventually(async () => {
    const { code, output } = await firsthop("status");
    expect([code, output]).toEqual([
      2,
      expect.stringMatching(/backup failed.*from another host.*restore production --from-repository/),
    ]);
  });
  expect(await manifests()).toEqual(earlier);
  await describe({ cron: "0 0 29 2 *" }, ["backups.cron"]).ship(ID);
});

step("a restore brings everything back, and the backups go on", async () => {
  const began = performance.now();
  console.log(succeeded(await firsthop("restore", "--from-repository", "--yes")));
  console.log(succeeded(await firsthop("backup", "--to-repository")));
  console.log(succeeded(await firsthop("status")));
  console.log(
    `The restore, the backup and the status took ${Math.round((performance.now() - began) / 1000)} s.`,
  );

  const rows = Number(await docker("exec", `${NAME}-postgres`, "psql", "-qAtc", COUNT_LEDGER, "app"));
  console.log(
    `The commits of the last ${(lostAt - ledger.commits[rows - 1].answeredAt) / 1000} s were lost.`,
  );
  expect(rows).toBeGreaterThanOrEqual(ledger.rowsAt(lostAt - 60_000)[0]);
  expect(await get("/records")).toContain("a-row-worth-keeping");
  expect(await get("/done")).toEqual(["a-job-that-is-done"]);
  const valkey = async (...words) =>
    succeeded(await firsthop("exec", "valkey", "--", "valkey-cli", ...words)).trim();
  expect(await valkey("HGET", "bull:jobs:2", "name")).toBe("a-job-that-waits");
  expect(await valkey("ZRANGE", "bull:jobs:delayed", "0", "-1")).toBe("2");
  expect(await inside("app", "cd /data; md5sum ann/* photo")).toBe(uploaded);

  const { backups } = await report("backups");
  expect(backups).toHaveLength(earlier.length + 1);
  expect(new Set(backups.map(({ series }) => series)).size).toBe(1);
  expect(readdirSync(project.path(".firsthop")).filter((name) => name.startsWith("download"))).toEqual([]);
  expect(await docker("ps", "-aqf", `name=${NAME}-task`)).toBe("");
  await bucket.restic("check", "--read-data");
});
