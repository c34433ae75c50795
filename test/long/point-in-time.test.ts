/** Postgres to the second: a mistake, a gap in the log, and an outage of the bucket. lost-host.test.ts has the lost host. */
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { MIGRATE } from "../deployed/fixture/index.ts";
import { asVariables, BUCKET_SECRETS, Bucket } from "../support/bucket.ts";
import { send } from "../support/http.ts";
import { docker, HOST, IMAGES, OUTSIDE } from "../support/lab.ts";
import { COUNT_LEDGER, LEDGER, writeLedger } from "../support/ledger.ts";
import { failures, steadyLoad } from "../support/load.ts";
import { ALERTS, startReceiver } from "../support/receiver.ts";
import { eventually, Shop } from "../support/shop.ts";
import { story } from "../support/story.ts";

const says = (code, words) => ({ code, output: expect.stringMatching(words) });
const iso = (ms) => new Date(ms).toISOString();
const logOf = async (shop) => (await shop.report("status")).backups.pointInTime;

describe("a mistake", async () => {
  const receiver = await startReceiver(OUTSIDE);
  const bucket = new Bucket(9131);
  const shop = new Shop("moment", 8231, {
    env: { ...asVariables(BUCKET_SECRETS), ...receiver.secrets },
    alerts: ALERTS,
    backups: bucket.settings(),
    postgres: { image: IMAGES.postgres, parameters: { max_slot_wal_keep_size: "64MB" } },
  });
  const step = story();
  let ledger;
  let second;
  const expectRows = async (at, database) => {
    const [least, most] = ledger.rowsAt(at);
    expect(least).toBeGreaterThan(20);
    expect(Number(await shop.sql(COUNT_LEDGER, database))).toSatisfy((rows) => least <= rows && rows <= most);
  };
  beforeAll(() => bucket.start());
  afterAll(() => shop.remove().then(() => Promise.all([bucket.remove(), receiver.stop()])));

  step("a dropped table is loaded beside the live database, and the app never stops", async () => {
    await shop.deploy();
    await shop.sql(`${LEDGER}; create unlogged table cache as select 'warm' word`);
    await shop.must("backup", "--to-repository");
    await eventually(async () => expect((await logOf(shop)).inRepository).toHaveLength(1));
    ledger = writeLedger(shop.name);
    await sleep(4000);
    second = Math.floor(Date.now() / 1000) * 1000;
    await shop.sql("drop table ledger; create table later as select 1");
    await ledger.stop();

    const visit = () => send(`http://app.test:${shop.port}/`, { to: HOST });
    const load = steadyLoad({ page: { everyMs: 100, send: visit } });
    const output = await shop
      .must("restore", "--at", iso(second), "--into", "before_drop")
      .finally(load.stop);
    console.log(output);
    expect(failures(load.answers)).toEqual([]);
    await expectRows(second, "before_drop");
    expect(await shop.sql("select to_regclass('ledger') is null, count(*) from later")).toBe("t|1");

    const advice = /Copy a table back: .* sh -c '(.*)'/.exec(output)[1].replace("NAME", "ledger");
    await shop.must("exec", "postgres", "--", "sh", "-c", advice);
    await expectRows(second);
    expect(await shop.firsthop("restore", "--at", "latest", "--into", "before_drop")).toMatchObject(
      says(1, /already/),
    );
    await shop.sql("drop database before_drop; drop table ledger");
  });

  step("a restore brings it back to the second, and an undo takes that back", async () => {
    console.log(await shop.must("restore", "--at", iso(second).slice(0, 19).replace("T", " "), "--yes"));
    await expectRows(second);
    expect(await shop.sql("select to_regclass('later') is null, word from cache")).toBe("t|warm");
    await shop.must("restore", "--undo", "--yes");
    expect(await shop.sql("select to_regclass('ledger') is null, count(*) from later")).toBe("t|1");
  });

  step("a moment after the last commit restores, and one outside the span is refused", async () => {
    await eventually(async () => expect((await logOf(shop)).onHost.length).toBeGreaterThan(1));
    await shop.sql("insert into later values (2)");
    await sleep(1000);
    await shop.must("restore", "--at", iso(Date.now()), "--into", "quiet");
    expect(await shop.sql("select count(*) from later", "quiet")).toBe("2");
    for (const [at, words] of [
      ["2020-01-01", /before the log begins, so nothing was changed/],
      [iso(Date.now() + 3_600_000), /later than the log reaches.*--at latest/],
      ["noon", /--at "noon" is not a time/],
    ])
      expect(await shop.firsthop("restore", "--at", at, "--yes")).toMatchObject(says(1, words));
  });

  step(
    "the drill replays the repository's log, and none of this has raised an alert or drifted",
    async () => {
      const uploads = bucket.logSnapshots().length;
      await shop.must("backup", "--to-repository");
      expect(bucket.logSnapshots().length).toBeLessThan(uploads);
      const { trials, problems, output } = await shop.report("drill");
      expect([problems, trials[0].file], output).toEqual([[], "write-ahead log"]);
      expect([receiver.messages, (await shop.report("drift")).drift]).toEqual([[], []]);
      console.log(await shop.must("status"));
    },
  );

  step("without its agent Postgres drops the log, and the gap is shown, alerted and refused", async () => {
    await docker("stop", `${shop.name}-agent`);
    await shop.sql("insert into later values (3); select pg_switch_wal(); checkpoint;\n".repeat(12));
    const inTheGap = Date.now();
    expect(await shop.sql("select wal_status from pg_replication_slots")).toBe("lost");
    await docker("start", `${shop.name}-agent`);
    await eventually(() =>
      expect(receiver.messages.map(({ text }) => text)).toEqual([expect.stringContaining("log has a gap")]),
    );
    await eventually(async () =>
      expect(await shop.firsthop("status")).toMatchObject(says(2, /has a gap.*has been taken/)),
    );
    expect(await shop.firsthop("restore", "--at", iso(inTheGap), "--yes")).toMatchObject(
      says(1, /is in a gap/),
    );
    await shop.must("restore", "--at", "latest", "--into", "healed");
    expect(await shop.sql("select count(*) from later", "healed")).toBe("14");
  });

  step("a log that is damaged is not restored in part", async () => {
    await shop.sql("insert into later select generate_series(1, 5000)");
    await shop.must("backup", "--to-repository");
    const damage = `const fs = require("fs"), zlib = require("zlib"), root = "/state/wal/";
      const folder = root + fs.readdirSync(root).filter((id) => id.includes("-log-")).sort().at(-1);
      const chunks = fs.readdirSync(folder).filter((name) => name.endsWith(".zst")).sort((a, b) => parseInt(b) - parseInt(a));
      for (const name of chunks) {
        const bytes = zlib.zstdDecompressSync(fs.readFileSync(folder + "/" + name));
        if (bytes.length < 200000) continue;
        fs.writeFileSync(folder + "/" + name, zlib.zstdCompressSync(bytes.fill(7, bytes.length - 100000, bytes.length - 99000)));
        break;
      }`;
    await docker("exec", `${shop.name}-agent`, "node", "--no-warnings", "-e", damage);
    expect(await shop.firsthop("restore", "--at", "latest", "--yes")).toMatchObject(
      says(1, /is damaged.*live data is untouched/s),
    );
  });
});

describe("an outage of the bucket", () => {
  const bucket = new Bucket(9133);
  const shop = new Shop("outage", 8233, {
    env: asVariables(BUCKET_SECRETS),
    backups: bucket.settings(),
    app: { migrate: MIGRATE },
  });
  beforeAll(() => bucket.start());
  afterAll(() => shop.remove().then(() => bucket.remove()));

  test("ten minutes of it fail no request and leave no gap", async () => {
    await shop.deploy();
    await shop.sql(LEDGER);
    await eventually(async () => expect((await logOf(shop)).inRepository).toHaveLength(1));
    const ledger = writeLedger(shop.name);
    const record = (count) => send(`http://app.test:${shop.port}/record?id=${count}`, { to: HOST });
    const load = steadyLoad({ write: { everyMs: 1000, send: record } });
    await bucket.stop();
    await sleep(300_000);
    const during = Date.now();
    expect(await shop.firsthop("status")).toMatchObject(
      says(2, /repository lacks the last .* cannot be reached/),
    );
    await sleep(300_000);
    await bucket.start();
    await Promise.all([ledger.stop(), load.stop()]);
    const ended = Date.now();
    expect([failures(load.answers), ledger.commits.at(-1).answeredAt > ended - 5000]).toEqual([[], true]);
    await eventually(async () => {
      const { inRepository, problems } = await logOf(shop);
      expect([inRepository.length, Date.parse(inRepository[0].to) > ended, problems]).toEqual([1, true, []]);
    });

    // Only the repository has that time now.
    await docker("stop", `${shop.name}-agent`);
    await docker(
      "run",
      "--rm",
      `--volume=${shop.name}-backup:/state`,
      IMAGES.busybox,
      "rm",
      "-r",
      "/state/wal",
    );
    await shop.must("restore", "--at", iso(during), "--into", "during");
    const [least, most] = ledger.rowsAt(during);
    expect(Number(await shop.sql(COUNT_LEDGER, "during"))).toSatisfy((rows) => least <= rows && rows <= most);
  });
});

describe("a key that may not delete", () => {
  const bucket = new Bucket(9135);
  let shop;
  let isRefused = () => false;
  const step = story();
  beforeAll(async () => {
    await bucket.start();
    const repository = await bucket.startGate((method, path) => method === "DELETE" && isRefused(path));
    shop = new Shop("append", 8239, {
      env: asVariables(BUCKET_SECRETS),
      backups: bucket.settings({ repository }),
    });
  });
  afterAll(() => shop.remove().then(() => bucket.remove()));
  const writeAndBackUp = async () => {
    await shop.sql("insert into notes default values");
    await shop.must("backup", "--to-repository");
  };

  step("the log is still uploaded, status says what to allow, and prune tidies it", async () => {
    await shop.deploy();
    await shop.sql("create table notes (id serial)");
    await eventually(async () => expect((await logOf(shop)).inRepository).toHaveLength(1));
    isRefused = (path) => !path.includes("/locks/");
    await writeAndBackUp();
    await writeAndBackUp();
    expect(await logOf(shop)).toMatchObject({
      problems: [],
      warning: expect.stringMatching(/cannot delete in .*wal-.*prune/),
    });
    isRefused = () => false;
    expect(bucket.logSnapshots().length).toBeGreaterThan(2);
    await shop.must("prune", "--yes");
    expect(bucket.logSnapshots()).toHaveLength(2);
  });

  step("one that cannot remove its locks leaves none that stops uploads", async () => {
    isRefused = (path) => path.includes("/wal-");
    await writeAndBackUp();
    const written = Date.now();
    await writeAndBackUp();
    const { inRepository, warning } = await logOf(shop);
    expect([Date.parse(inRepository[0].to) > written, warning]).toEqual([
      true,
      expect.stringContaining("only once an hour"),
    ]);
  });
});
