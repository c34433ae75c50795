/** Backups with no setting but a short schedule, of an app that keeps writing to SQLite; and alerts. */
import { mkdirSync } from "node:fs";
import { afterAll, expect } from "vitest";
import { audit, bank } from "../support/bank.ts";
import { send } from "../support/http.ts";
import { HOST, IMAGES, OUTSIDE } from "../support/lab.ts";
import { failures, steadyLoad } from "../support/load.ts";
import { ALERTS, startReceiver, TOKEN } from "../support/receiver.ts";
import { must } from "../support/run.ts";
import { eventually, Shop } from "../support/shop.ts";
import { story } from "../support/story.ts";

const receiver = await startReceiver(OUTSIDE);
const shop = new Shop("agent", 8191, {
  env: receiver.secrets,
  alerts: ALERTS,
  app: bank(),
  backups: { image: IMAGES.restic, cron: "* * * * *" },
});
const visit = () => send(`http://app.test:${shop.port}/`, { to: HOST });
const step = story();

afterAll(() => shop.remove().then(receiver.stop));

step("the schedule takes a backup on the host, and no request or commit fails for it", async () => {
  expect(await shop.deploy()).toContain("a lost host would take the database");
  await shop.sql("create table word as select 'kept'");
  const written = Date.now();
  const load = steadyLoad({ page: { everyMs: 50, send: visit } });
  try {
    await shop.must("backup", "folder");
    await eventually(async () =>
      expect(Date.parse((await shop.report("status")).backups.lastGood?.startedAt)).toBeGreaterThan(written),
    );
  } finally {
    await load.stop();
  }
  expect([failures(load.answers), (await visit()).text]).toEqual([[], "0"]);
  expect((await shop.report("drift")).drift).toEqual([]);

  mkdirSync(shop.project.path("unpacked"));
  await must("tar", ["-xf", "folder/app.volumes.uploads.tar", "-C", "unpacked"], {
    cwd: shop.project.directory,
  });
  expect(await audit(shop.project.path("unpacked"), "wal.db", "delete.db")).toBe("ok 0\nok 0");
});

step("a drill checks its databases, and a restore brings it back", async () => {
  const { trials, problems } = await shop.report("drill");
  expect([problems, trials.at(-1).found.databases]).toEqual([[], 2]);
  const before = new Date().toISOString();
  await shop.sql("drop table word");
  await shop.must("restore", "--from-repository", "--before", before, "--yes");
  expect([await shop.sql("table word"), (await visit()).text]).toEqual(["kept", "0"]);
});

step("none of that raised an alert; a test and a failed deploy are posted", async () => {
  expect([receiver.messages, receiver.heartbeats.length > 0]).toEqual([[], true]);
  await shop.must("alerts", "test");
  const failed = await shop.describe({ app: { migrate: ["false"] } }).startShipping("deploy", shop.id).done;
  expect(failed.code).toBe(1);
  await eventually(() =>
    expect(receiver.messages.map(({ text }) => text)).toEqual([
      expect.stringContaining("This is a test."),
      expect.stringContaining("A deploy failed. The migration exited with 1"),
    ]),
  );
  receiver.status = 404;
  const { code, output } = await shop.firsthop("alerts", "test");
  expect([code, output]).toEqual([2, expect.stringContaining("The webhook failed: it answered 404.")]);
  expect(output + (await shop.must("logs", "agent"))).not.toContain(TOKEN);
});
