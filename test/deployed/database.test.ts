/** One database is imported, upgraded and restored to a second. test/long has each command's faults. */
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, expect } from "vitest";
import { IMAGES } from "../support/lab.ts";
import { COUNT_LEDGER, LEDGER, writeLedger } from "../support/ledger.ts";
import { succeeded } from "../support/project.ts";
import { must, REPO } from "../support/run.ts";
import { eventually, Shop } from "../support/shop.ts";
import { story } from "../support/story.ts";

const DUMP = `CREATE TABLE public.films (id integer PRIMARY KEY, title text);
ALTER TABLE public.films OWNER TO customer;
COPY public.films (id, title) FROM stdin;
1\tBlå
\\.
GRANT SELECT ON TABLE public.films TO reporting;
--
-- PostgreSQL database dump complete
--
`;
const app = {
  image: IMAGES.busybox,
  command: ["httpd", "-f", "-p", "3000", "-h", "/etc"],
  healthPath: "/passwd",
  limiter: false,
  replicas: 1,
};
const shop = new Shop("database", 8235, {
  app,
  valkey: false,
  backups: { image: IMAGES.restic, cron: "0 0 29 2 *" },
});
const db = (command, ...args) => shop.project.firsthop("db", command, shop.id, ...args, "--yes");
const step = story();

afterAll(() => shop.remove());

step("a dump is imported whole or not at all, and its tables are the app's", async () => {
  const images = await must("nsenter", [
    `--net=${process.env.FIRSTHOP_HOME_NETWORK}`,
    `${REPO}/lab/postgres-images`,
  ]);
  await shop.describe({ postgres: { image: images.split("\n")[1] } }).ship(shop.id);
  shop.project.write("cut.sql", DUMP.slice(0, DUMP.indexOf("GRANT")));
  expect([(await db("import", "cut.sql")).code, await shop.sql("select to_regclass('films')")]).toEqual([
    1,
    "",
  ]);
  shop.project.write("films.sql", DUMP);
  succeeded(await db("import", "films.sql"));
  expect(await shop.sql("select tableowner, title from pg_tables, films where tablename = 'films'")).toBe(
    "app|Blå",
  );
});

step("an upgrade from 17 to 18 loses no write", async () => {
  await shop.sql(LEDGER);
  const ledger = writeLedger(shop.name);
  shop.describe({ postgres: { image: IMAGES.postgres } });
  succeeded(await db("upgrade"));
  await ledger.stop();
  expect(await shop.sql(`show server_version_num; select title from films; ${COUNT_LEDGER}`)).toMatch(
    new RegExp(`^18\\d+\nBlå\n${ledger.commits.length}$`),
  );
});

step("a dropped table comes back to the second", async () => {
  const upgraded = Date.parse(await shop.sql("select to_json(pg_postmaster_start_time()) #>> '{}'"));
  await eventually(async () => {
    const { onHost } = (await shop.report("status")).backups.pointInTime;
    expect(Date.parse(onHost.at(-1).from)).toBeGreaterThan(upgraded);
  });
  await shop.sql("insert into films values (2, 'a second before')");
  await sleep(1000);
  const second = new Date().toISOString().slice(0, 19);
  await shop.sql("drop table films");
  await shop.must("restore", "--at", second, "--yes");
  expect(await shop.sql("select count(*) from films")).toBe("2");
});
