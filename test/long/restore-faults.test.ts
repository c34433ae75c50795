/** Restores that are killed, that meet a small disk or a huge row, or that fill another environment. */
import { mkdirSync, rmSync, statfsSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { docker, IMAGES, labHost } from "../support/lab.ts";
import { kill } from "../support/lock.ts";
import { must } from "../support/run.ts";
import { BETTER_AUTH, eventually, Shop } from "../support/shop.ts";

const says = (code, words) => ({ code, output: expect.stringMatching(words) });
const starts = async (shop) => (await shop.containers()).map(({ State }) => State.StartedAt);

describe("on one host", () => {
  const FILES = 3000;
  const shop = new Shop("faults", 8187, { app: { migrate: ["sleep", "1"] } });
  const write = (word) =>
    Promise.all([
      shop.sql(`update word set text = '${word}'`),
      shop.valkey("SET", "word", word),
      shop.inVolume(`for n in $(seq ${FILES}); do echo ${word} >$n; done`),
    ]);
  async function expectWhole(word) {
    const files = await shop.inVolume("cat * | uniq -c");
    expect([await shop.sql("table word"), await shop.valkey("GET", "word"), files]).toEqual([
      word,
      word,
      `${FILES} ${word}`,
    ]);
    await eventually(async () => expect(await shop.isServing()).toBe(true));
    await shop.must("status");
  }
  async function killAt(text, delayMs, ...args) {
    const running = shop.start("restore", ...args, "--yes");
    await new Promise((resolve) => {
      running.child.stderr.on("data", () => running.output().includes(text) && setTimeout(resolve, delayMs));
      running.done.then(resolve);
    });
    expect(running.child.exitCode, running.output()).toBeNull();
    await kill(running);
  }

  beforeAll(async () => {
    await shop.deploy();
    await shop.sql(`${BETTER_AUTH} create table word as select '' as text`);
    await write("backup");
    await shop.must("backup", "saved");
  });
  afterAll(() => shop.remove());

  const STAGES = [
    ["Stopping the app", 0],
    ["Swapping valkey", 0],
    ["Swapping postgres", 0],
    ["Swapping app.volumes.uploads", 400],
    ["Migrating", 0],
    ["Starting the app", 0],
  ];

  test("killed while it loads, a restore has changed nothing", async () => {
    await write("live");
    await killAt("Loading postgres.dump", 200, "saved");
    await expectWhole("live");
  });

  test.for(STAGES)("killed at %j, a restore can be undone, and can be run again", async ([text, delayMs]) => {
    await write("live");
    await killAt(text, delayMs, "saved");
    await shop.must("restore", "--undo", "--yes");
    await expectWhole("live");
    await killAt(text, delayMs, "saved");
    await shop.must("restore", "saved", "--yes");
    await expectWhole("backup");
  });

  test("an undo that is killed, and killed again as it rolls back, still ends on the earlier data", async () => {
    await write("live");
    await shop.must("restore", "saved", "--yes");
    await killAt("Swapping app.volumes.uploads", 400, "--undo");
    await killAt("Putting the earlier data back", 700, "--undo");
    await labHost("stop", "1");
    await labHost("up", "1", "--experimental", "--ip6tables");
    expect(await shop.firsthop("status")).toMatchObject(says(2, /An undo .* was cut short/));
    await shop.must("restore", "--undo", "--yes");
    await expectWhole("live");
  });

  test("after two wrong restores, the first one's replaced data can be named", async () => {
    await write("precious");
    for (const _ of [1, 2]) await shop.must("restore", "saved", "--yes");
    const [, first] = (await shop.report("status")).restores.replaced;
    await shop.must("restore", "--undo", first.id, "--yes");
    await expectWhole("precious");
    for (const { id } of (await shop.report("status")).restores.replaced)
      await shop.must("restore", "--discard", id, "--yes");
    expect(await shop.firsthop("restore", "--undo", "--yes")).toMatchObject(says(1, /keeps no data/));
    expect(await docker("exec", `${shop.name}-valkey`, "ls", "-A", "/data")).not.toMatch(
      /replaced|restoring/,
    );
  });

  test("another environment gets the rows and files, and the queued jobs only if it asks", async () => {
    const staging = new Shop("staging", 8188);
    onTestFinished(() => staging.remove());
    await staging.deploy();
    await staging.valkey("SET", "better-auth:session:1", "cached");
    const backup = shop.project.path("saved");
    expect(await staging.must("restore", backup, "--yes")).toContain("--with-jobs");
    expect([
      await staging.sql("table word"),
      await staging.valkey("EXISTS", "word", "better-auth:session:1"),
    ]).toEqual(["backup", "0"]);
    await staging.must("restore", backup, "--yes", "--with-jobs");
    expect(await staging.valkey("GET", "word")).toBe("backup");
  });

  test("a row of 100 MB is backed up and restored, and a larger one fails the backup and not the database", async () => {
    const insert = (megabytes) =>
      shop.sql(
        `insert into blobs select string_agg(sha512(n::text::bytea), '') from generate_series(1, ${megabytes} * 16384) n`,
      );
    const SUM = "select length(data), md5(data) from blobs";
    await shop.sql("create table blobs (data bytea)");
    await insert(100);
    const [sum, started] = [
      await shop.sql(SUM),
      await shop.sql("select stats_reset, pg_postmaster_start_time() from pg_stat_wal"),
    ];
    await shop.must("backup", "large", "--only", "postgres");

    await insert(120);
    expect(await shop.firsthop("backup", "larger")).toMatchObject(says(1, /too large.*postgres\.memoryMb/));
    expect(await shop.sql("select stats_reset, pg_postmaster_start_time() from pg_stat_wal")).toBe(started);
    await shop.must("restore", "large", "--yes");
    expect(await shop.sql(SUM)).toBe(sum);
  });
});

describe("on a small disk", () => {
  const FIRST = process.env.DOCKER_HOST;
  const ENGINE = FIRST.replace("/1/", "/3/");
  const DATA = ENGINE.replace("unix://", "").replace("docker.sock", "data");
  const app = {
    image: IMAGES.busybox,
    command: ["httpd", "-f", "-p", "3000", "-h", "/etc"],
    healthPath: "/passwd",
    limiter: false,
  };
  const shop = new Shop("small", 8189, { engine: ENGINE, postgres: false, app });

  async function leave(bytes) {
    rmSync(`${DATA}/filler`, { force: true });
    await must("sync", ["--file-system", DATA]);
    const { bavail, bsize } = statfsSync(DATA);
    if (bytes) await must("fallocate", ["--length", `${bavail * bsize - bytes}`, `${DATA}/filler`]);
  }

  beforeAll(async () => {
    mkdirSync(DATA, { recursive: true });
    await must("mkfs.ext4", ["-q", "-N", "200000", shop.project.path("disk"), "6G"]);
    await must("mount", ["-o", "loop", shop.project.path("disk"), DATA]);
    await labHost("up", "3");
    process.env.DOCKER_HOST = ENGINE;
    await shop.describe().ship(shop.id);
  });
  afterAll(async () => {
    process.env.DOCKER_HOST = FIRST;
    await labHost("stop", "3");
    await must("umount", ["--lazy", DATA]);
    shop.project.remove();
  });

  test("many tiny files are refused before anything stops, for their blocks or their inodes", async () => {
    await shop.inVolume("for n in $(seq 60000); do echo >$n; done");
    await shop.must("backup", "tiny", "--only", "uploads");
    const before = await starts(shop);
    await leave(419 * 2 ** 20);
    expect(await shop.firsthop("restore", "tiny", "--yes")).toMatchObject(
      says(1, /needs [\d.]+ MB more.*untouched/s),
    );
    await leave();
    await shop.inVolume("mkdir more; cd more; for n in $(seq 30000); do : >$n; done");
    expect(await shop.firsthop("restore", "tiny", "--yes")).toMatchObject(says(1, /\(inodes\).*untouched/s));
    expect((await starts(shop)).filter((each) => before.includes(each))).toEqual(before);
    await shop.inVolume("find . -mindepth 1 -maxdepth 1 -exec rm -r {} +");
  });

  test("replaced data goes when a deploy needs the room, and by itself when the disk is nearly full", async () => {
    const kept = async () => (await shop.report("status")).restores.replaced;
    await shop.must("backup", "empty", "--only", "uploads");
    for (const [freeBytes, needRoom] of [
      [400e6, () => shop.describe({ app: { env: { RELEASE: "next" } } }).ship(shop.id)],
      [150e6, () => {}],
    ]) {
      await leave();
      await shop.inVolume("head -c 300000000 /dev/zero >large");
      await shop.must("restore", "empty", "--yes");
      expect(await kept()).toHaveLength(1);
      await leave(freeBytes);
      await needRoom();
      await eventually(async () => expect(await kept()).toEqual([]));
      await eventually(() => expect(statfsSync(DATA).bavail * 4096).toBeGreaterThan(freeBytes + 250e6));
    }
  });
});
