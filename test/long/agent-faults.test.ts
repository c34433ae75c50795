/** The agent against buckets that are shared, refuse or lose things, a small disk, and a database that is new. */
import { hash } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, statfsSync, utimesSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { audit, bank } from "../support/bank.ts";
import { asVariables, BUCKET_SECRETS, Bucket } from "../support/bucket.ts";
import { send } from "../support/http.ts";
import { docker, HOST, IMAGES, labHost } from "../support/lab.ts";
import { must, REPO, start } from "../support/run.ts";
import { eventually, Shop } from "../support/shop.ts";

const says = (code, words) => ({ code, output: expect.stringMatching(words) });
const NEVER = { image: IMAGES.restic, cron: "0 0 29 2 *" };
const ONLY_LAST = { last: 1, hourly: 0, daily: 0, weekly: 0, monthly: 0 };
const STATIC = {
  image: IMAGES.busybox,
  command: ["httpd", "-f", "-p", "3000", "-h", "/etc"],
  healthPath: "/passwd",
  limiter: false,
};
const backUp = (shop, ...args) => shop.firsthop("backup", "--to-repository", ...args);

describe("two environments and one bucket", () => {
  const bucket = new Bucket(9110);
  const resticEnv = { ...BUCKET_SECRETS, RESTIC_PASSWORD: BUCKET_SECRETS.BACKUP_PASSWORD };
  let isRefused = () => false;
  let one, other;
  function refuse(rule) {
    isRefused = rule;
    onTestFinished(() => {
      isRefused = () => false;
    });
  }
  const stored = async (shop) =>
    (await shop.report("backups")).backups.filter(({ place }) => place === "repository");

  beforeAll(async () => {
    await bucket.start();
    const repository = await bucket.startGate((...request) => isRefused(...request));
    const settings = {
      env: asVariables(BUCKET_SECRETS),
      postgres: false,
      app: STATIC,
      backups: bucket.settings({ repository, keep: ONLY_LAST }),
    };
    [one, other] = [new Shop("one", 8192, settings), new Shop("other", 8193, settings)];
    for (const shop of [one, other]) await shop.describe().ship(shop.id);
    await must("ln", ["-s", `${REPO}/node_modules`, one.project.path("node_modules")]);
  });
  afterAll(async () => {
    for (const each of [one, other, bucket]) await each.remove();
  });

  test("both make the repository at once, and both work", async () => {
    for (const _ of [1, 2])
      for (const outcome of await Promise.all([backUp(one), backUp(other)]))
        expect(outcome).toMatchObject(says(0, /uploaded/));
    expect(bucket.objects("keys")).toHaveLength(1);
    await bucket.restic("check", "--read-data");
  });

  test("the key that the loser of that race leaves is passed over, and removed", async () => {
    const [own] = bucket.objects("keys");
    const elsewhere = one.project.path("elsewhere");
    await must("restic", ["--repo", elsewhere, "init"], { env: resticEnv });
    const key = JSON.parse(await must("sh", ["-c", `cat ${elsewhere}/keys/*`]));
    // restic tries keys as they are listed: by S3 in the order of their names, which are their hashes, and by rclone oldest first.
    let [text, tries] = ["", 0];
    do text = JSON.stringify({ ...key, hostname: `loser-${tries++}` });
    while (hash("sha256", text) >= own.split("/").at(-1));
    await bucket.stop();
    const planted = own.replace(/\w+$/, hash("sha256", text));
    writeFileSync(planted, text);
    utimesSync(planted, 1, 1);
    await bucket.start();
    await expect(bucket.restic("snapshots")).rejects.toThrow("is damaged");
    await one.must("backup", "--to-repository");
    expect(bucket.objects("keys")).toEqual([own]);
  });

  test("another's lock neither fails a backup nor is removed", async () => {
    const holder = start(
      "restic",
      ["--repo", bucket.repository, "--no-cache", "backup", "--stdin-from-command", "sleep", "200"],
      { env: resticEnv },
    );
    onTestFinished(async () => {
      holder.child.kill("SIGINT");
      await eventually(() => expect(bucket.objects("locks")).toEqual([]));
    });
    await eventually(() => expect(bucket.objects("locks")).toHaveLength(1));
    const locks = bucket.objects("locks");
    expect(await backUp(one)).toMatchObject(says(0, /removed next time/));
    expect(bucket.objects("locks")).toEqual(locks);
  });

  test("an upload that is refused with 403 fails the run, which says why", async () => {
    await one.inVolume("head -c 60000000 /dev/urandom >photo");
    refuse((method, path) => method !== "GET" && path.includes("/data/"));
    expect(await backUp(one)).toMatchObject(says(1, /refused the credentials.*on the host alone/s));
  });

  test("a snapshot that cannot be read stops the tidy-up", async () => {
    await one.must("backup", "--to-repository");
    const [{ snapshots }] = await stored(one);
    const path = bucket.objects("snapshots").find((each) => each.endsWith(snapshots["manifest.json"]));
    const [sound, before] = [readFileSync(path), bucket.objects()];
    writeFileSync(path, Buffer.from(sound).fill(0, 20, 40));
    await docker("exec", `${one.name}-agent`, "rm", "-r", "/state/cache");
    expect(await backUp(one)).toMatchObject(says(1, /cannot be read, so no old backups are removed/));
    expect(bucket.objects()).toEqual(expect.arrayContaining(before));
    writeFileSync(path, sound);
    await one.must("backup", "--to-repository");
  });

  test("an append-only key works, doctor says so, and prune removes old backups from elsewhere", async () => {
    const doctor = async () =>
      (await one.report("doctor")).checks.find(({ name }) => name === "Backups").detail;
    expect(await doctor()).toContain("The host can delete backups");
    refuse((method, path) => method === "DELETE" && !path.includes("/locks/"));
    for (const _ of [1, 2])
      expect(await backUp(one)).toMatchObject(says(0, /cannot delete.*firsthop prune one/));
    expect(await stored(one)).toHaveLength(3);
    expect(await doctor()).toContain("The host cannot delete backups");
    expect(await one.firsthop("prune", "--yes")).toMatchObject(says(1, /cannot delete either/));

    isRefused = () => false;
    expect(await one.must("prune", "--yes")).toContain("Deleted 2 backups of firsthop-one, and kept 1");
    expect([(await stored(one)).length, (await stored(other)).length > 0]).toEqual([1, true]);
    await one.must("drill");
  });

  test("a key that cannot even remove its locks never leaves one that stops backups", async () => {
    refuse((method) => method === "DELETE");
    for (const _ of [1, 2]) expect(await backUp(other)).toMatchObject(says(0, /cannot delete/));
  });

  test("an emptied bucket is a failure, and --start-over lasts for one run", async () => {
    await bucket.stop();
    for (const path of bucket.objects()) rmSync(path);
    expect(await backUp(one, "--start-over")).toMatchObject(says(1, /backup failed/));
    await bucket.start();
    expect(await backUp(one)).toMatchObject(says(1, /are gone from it/));
    expect(bucket.objects()).toEqual([]);
    expect(await one.firsthop("status")).toMatchObject(says(2, /are gone from it/));
    await one.must("backup", "--to-repository", "--start-over");
    expect(await backUp(other)).toMatchObject(says(1, /are gone from it/));
  });
});

describe("on the host alone", () => {
  const worker = { command: bank(["truncate"]).command, healthCommand: ["true"] };
  const shop = new Shop("alone", 8194, { backups: NEVER, app: bank(), workers: { bank: worker } });
  const status = async () => (await send(`http://app.test:${shop.port}/`, { to: HOST })).status;

  beforeAll(() => shop.deploy());
  afterAll(() => shop.remove());

  test("ten copies of SQLite databases that the app and a worker write to are all sound", async () => {
    for (let copy = 0; copy < 10; copy++) {
      await shop.must("backup", "--to-repository");
      const local = "/programs/restic/restic --repo /state/repository --insecure-no-password --no-cache";
      const file = "/app.volumes.uploads.tar";
      const folder = shop.project.path(`copy-${copy}`);
      mkdirSync(folder);
      await must("sh", [
        "-c",
        `docker exec ${shop.name}-agent ${local} dump --path ${file} latest ${file} | tar -x -C ${folder}`,
      ]);
      expect(await audit(folder, "wal.db", "delete.db", "truncate.db")).toBe("ok 0\nok 0\nok 0");
      rmSync(folder, { recursive: true });
    }
    expect((await send(`http://app.test:${shop.port}/`, { to: HOST })).text).toBe("0");
  });

  test("a database that cannot be copied soundly fails the backup", async () => {
    const writer = await docker(
      "run",
      "-d",
      "--rm",
      "--network=none",
      `--volume=${shop.name}-app_uploads:/v`,
      IMAGES.busybox,
      "sh",
      "-c",
      "cp /v/wal.db /v/restless.db; while :; do touch /v/restless.db; done",
    );
    onTestFinished(() => docker("kill", writer).then(() => shop.inVolume("rm restless.db")));
    expect(await backUp(shop)).toMatchObject(says(1, /restless.db of app never stood still/));
  });

  test("the drill finds a damaged database", async () => {
    await shop.inVolume("head -c 40960 wal.db >damaged.db");
    onTestFinished(() => shop.inVolume("rm -f damaged.db*"));
    await shop.must("backup", "--to-repository");
    expect(await shop.firsthop("drill")).toMatchObject(says(2, /damaged.db is damaged/));
  });

  test("a database that is made anew is neither served nor backed up until it is restored", async () => {
    await shop.sql("create table word as select 'kept'");
    await shop.must("backup", "--to-repository");
    await docker("stop", `${shop.name}-postgres`);
    const lose = "rm -r /v/18";
    await docker(
      "run",
      "--rm",
      "--network=none",
      `--volume=${shop.name}-postgres:/v`,
      IMAGES.busybox,
      "sh",
      "-ec",
      lose,
    );
    expect(await shop.deploy({ postgres: { memoryMb: 1000 } })).toMatch(
      /not serving.*backups of an earlier database/,
    );
    expect(await status()).toBeGreaterThanOrEqual(500);
    expect((await shop.containers("worker")).map(({ State }) => State.Running)).toEqual([false]);
    expect(await backUp(shop)).toMatchObject(says(1, /new and was not restored/));
    expect(await shop.firsthop("drift", "--repair", "--yes")).toMatchObject(says(1, /--start-empty/));
    expect(await shop.firsthop("status")).toMatchObject(says(2, /stays stopped/));

    await shop.must("restore", "--from-repository", "--yes");
    expect([await shop.sql("table word"), await status()]).toEqual(["kept", 200]);
    await shop.must("backup", "--to-repository");
  });

  test("a new host that the state has had a release before waits too, until it is told to start empty", async () => {
    await must("sh", [
      "-c",
      `docker rm -fv $(docker ps -aqf label=firsthop.name=${shop.name}); docker volume rm $(docker volume ls -qf label=firsthop.name=${shop.name})`,
    ]);
    await docker("network", "prune", "-f", "--filter", `label=firsthop.name=${shop.name}`);
    const schedules = { tick: { cron: "0 0 29 2 *", command: ["true"] } };
    expect(await shop.deploy({ allowDataLoss: false, schedules })).toMatch(
      /not serving.*state is from another host/,
    );
    await shop.must("restore", "--start-empty", "--yes");
    expect(await status()).toBe(200);
    await shop.must("run", "tick");
    await shop.must("backup", "--to-repository");
  });
});

describe("on a small disk", () => {
  const FIRST = process.env.DOCKER_HOST;
  const ENGINE = FIRST.replace("/1/", "/3/");
  const DATA = ENGINE.replace("unix://", "").replace("docker.sock", "data");
  const bucket = new Bucket(9112);
  const shop = new Shop("small", 8189, {
    env: asVariables(BUCKET_SECRETS),
    engine: ENGINE,
    postgres: false,
    app: STATIC,
    backups: NEVER,
  });
  const free = () => statfsSync(DATA).bavail * 4096;
  const leave = (bytes) => must("fallocate", ["--length", `${free() - bytes}`, `${DATA}/filler-${bytes}`]);
  const count = async () => (await shop.report("backups", "--on-host")).backups.length;
  const churn = () => shop.inVolume("head -c 100000000 /dev/urandom >photo");

  beforeAll(async () => {
    mkdirSync(DATA, { recursive: true });
    await must("mkfs.ext4", ["-q", shop.project.path("disk"), "4G"]);
    await must("mount", ["-o", "loop", shop.project.path("disk"), DATA]);
    await Promise.all([labHost("up", "3"), bucket.start()]);
    process.env.DOCKER_HOST = ENGINE;
    await shop.describe().ship(shop.id);
  });
  afterAll(async () => {
    process.env.DOCKER_HOST = FIRST;
    await Promise.all([labHost("stop", "3"), bucket.remove()]);
    await must("umount", ["--lazy", DATA]);
    shop.project.remove();
  });

  test("old backups go before the disk fills, also between two runs", async () => {
    await leave(1200e6);
    for (let backup = 0; backup < 8; backup++) {
      await churn();
      await shop.must("backup", "--to-repository");
      expect(free()).toBeGreaterThan(550e6);
    }
    expect(await count()).toBeGreaterThan(2);
    await leave(100e6);
    await eventually(async () => expect(await count()).toBe(1));
  });

  test("with no room the last one stays, and with a repository the backup goes straight there", async () => {
    await churn();
    await leave(300e6);
    expect(await backUp(shop)).toMatchObject(says(1, /The host's disk has/));
    expect([await count(), free() > 256e6]).toEqual([1, true]);

    shop.project.env.FIRSTHOP_SPARE_MB = "0";
    await shop.describe({ backups: bucket.settings() }).ship(shop.id);
    expect(await backUp(shop)).toMatchObject(says(0, /in the repository alone/));
    await shop.must("restore", "--from-repository", "--check");
  });
});
