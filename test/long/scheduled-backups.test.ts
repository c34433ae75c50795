/** Scheduled backups when things go wrong, and the commands that read their repository. */
import { readFileSync, statfsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { buildFixture, fixtureEnvironment, MIGRATE, SECRETS } from "../deployed/fixture/index.ts";
import { asVariables, BUCKET_SECRETS, Bucket } from "../support/bucket.ts";
import { containers, docker, IMAGES, wipe } from "../support/lab.ts";
import { kill } from "../support/lock.ts";
import { Project, succeeded } from "../support/project.ts";
import { must, REPO } from "../support/run.ts";

const [ID, NAME] = ["kept", "firsthop-kept"];
const bucket = new Bucket(9102);
const project = new Project({ ...SECRETS, ...asVariables(BUCKET_SECRETS) });

/** It counts into one volume and then the other, so at any one moment the two differ by at most one. */
const LEDGER = `httpd -p 3000 -h /etc; n=$(cat /second/count || echo 0)
while n=$((n + 1)); do
  for each in first second; do echo $n >/$each/next; mv /$each/next /$each/count; done; sleep 0.02
done`;

function describe({ app, backups, ...changes } = {}) {
  const volumes = { first: "/first", second: "/second" };
  const ledger = {
    image: IMAGES.busybox,
    stopTimeout: "1s",
    command: ["sh", "-c", LEDGER],
    port: 3000,
    volumes,
  };
  return project.describe({
    [ID]: fixtureEnvironment(8184, {
      app: { migrate: MIGRATE, volumes: { uploads: "/data" }, stopTimeout: "1s", ...app },
      accessories: { ledger },
      backups: backups === false ? false : bucket.settings(backups),
      ...changes,
    }),
  });
}

const firsthop = (command, ...args) => project.firsthop(command, ID, ...args);
const begin = (command, ...args) => project.start("node", [`${REPO}/dist/cli/main.js`, command, ID, ...args]);
const report = async (...args) => JSON.parse((await firsthop(...args, "--json")).stdout);
const backUp = (...args) => firsthop("backup", "--to-repository", ...args);
const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 200 });
const inside = (key, script) => docker("exec", `${NAME}-${key}`, "sh", "-ec", script);
const inApp = async (script) => docker("exec", (await containers(NAME, "app"))[0].Id, "sh", "-ec", script);
const sql = (script) => docker("exec", `${NAME}-postgres`, "psql", "-qAt", "app", "-c", script);
const snapshots = async (...filters) =>
  JSON.parse(await bucket.restic("snapshots", "--json", "--no-lock", ...filters));
const says = (code, words) => ({ code, output: expect.stringMatching(words) });
const DUMPING = "application_name = 'pg_dump'";
const sessions = (condition) => sql(`select count(*) from pg_stat_activity where ${condition}`);

/** Starts a backup whose dump waits at a locked table, until `unlock`. */
async function stalledBackup() {
  const holder = "application_name = 'holder'";
  const holding = sql("set application_name = holder; lock table records; select pg_sleep(200)").catch(
    () => {},
  );
  const unlock = () =>
    sql(`select pg_terminate_backend(pid) from pg_stat_activity where ${holder}`).then(() => holding);
  onTestFinished(unlock);
  await eventually(async () => expect(await sessions(`${holder} and wait_event = 'PgSleep'`)).toBe("1"));
  const backup = begin("backup", "--to-repository");
  await eventually(async () => expect(await sessions(`${DUMPING} and wait_event_type = 'Lock'`)).toBe("1"));
  return { backup, unlock };
}

beforeAll(async () => {
  await must("mount", ["-t", "tmpfs", "-o", "size=400m", "bucket", bucket.directory]);
  await Promise.all([bucket.start(), buildFixture()]);
  await describe().init(ID);
});

afterAll(async () => {
  await wipe(NAME);
  await bucket.stop();
  await must("umount", [bucket.directory]);
  await bucket.remove();
  project.remove();
});

test("doctor tries the repository before anything is deployed", async () => {
  const check = async (env) => {
    const { stdout } = await project.run("node", [`${REPO}/dist/cli/main.js`, "doctor", ID, "--json"], {
      env,
    });
    return JSON.parse(stdout).checks.find(({ name }) => name === "Backups");
  };
  await must("ln", ["-s", `${REPO}/node_modules`, project.path("node_modules")]);
  expect(await check()).toMatchObject({
    status: "ok",
    detail: expect.stringContaining("the first backup makes"),
  });
  const refused = await check({ TF_VAR_AWS_SECRET_ACCESS_KEY: "not-the-secret" });
  expect(refused).toMatchObject({
    status: "failed",
    detail: expect.stringContaining("refused the credentials"),
  });
  await project.apply(ID);
  expect(succeeded(await firsthop("status"))).toContain("Backups (UTC): none from this host yet");
  expect(await firsthop("drill")).toMatchObject(says(1, /no backup of firsthop-kept yet/));
  await inside(
    "accessory-ledger",
    "for each in first second; do head -c 60000000 /dev/zero >/$each/ballast; done",
  );
  console.log(succeeded(await backUp()));
  expect((await check()).detail).toMatch(/has 1 of firsthop-kept.*The host can delete backups/s);
  expect((await check({ TF_VAR_BACKUP_PASSWORD: "another-password-0123456789abcdef01" })).detail).toContain(
    "BACKUP_PASSWORD does not open",
  );
});

test("a backup's files, taken out with restic alone, are a folder that restore accepts", async () => {
  const [{ snapshots: files }] = (await report("backups")).backups;
  for (const id of new Set(Object.values(files)))
    await bucket.restic("restore", id, "--target", project.path("by-hand"));
  expect(succeeded(await firsthop("restore", "by-hand", "--check"))).toContain("is whole");
  const counted = (volume) => project.read(`by-hand/volumes/accessories.ledger.volumes.${volume}/count`);
  expect([0, 1]).toContain(counted("first") - counted("second"));
  await inside("accessory-ledger", "rm /first/ballast");
  succeeded(await firsthop("restore", "by-hand", "--yes", "--only", "first,second"));
  expect(await inside("accessory-ledger", "stat -c %s /first/ballast")).toBe("60000000");
});

test("the agent can change nothing in the stores, and the app cannot log in as it", async () => {
  const program = (name) =>
    `/programs/${name}/loader --library-path /programs/${name} /programs/${name}/${name}`;
  const psql = (user, script) =>
    inside(
      "agent",
      `${program("psql")} -h /parts/postgres -U ${user} app -c 'set default_transaction_read_only = off' -c "${script}"`,
    );
  expect(await psql("firsthop_backup", "select count(*) from records")).toContain("row");
  await expect(psql("firsthop_backup", "delete from records")).rejects.toThrow("permission denied");
  await expect(psql("postgres", "select 1")).rejects.toThrow("authentication failed");
  const login = "-s /parts/valkey/.socket --user backup --pass $(cat /parts/valkey/.backup-password)";
  expect(await inside("agent", `${program("valkey-cli")} ${login} set a b`)).toContain("NOPERM");
  await expect(inside("postgres", "psql -h 127.0.0.1 -U firsthop_backup app")).rejects.toThrow(
    "no pg_hba.conf entry",
  );
});

test("the metrics say when the last good backup began, and when the next is overdue", async () => {
  const scrape = [
    "run",
    "--rm",
    `--network=${NAME}-metrics`,
    IMAGES.busybox,
    "wget",
    "-qO-",
    `http://${NAME}-backup:9464/metrics`,
  ];
  const text = await docker(...scrape);
  await must("promtool", ["check", "metrics"], { input: `${text}\n` });
  const { lastGood, dueAt } = (await report("status")).backups;
  expect(text).toContain(`last_success_timestamp_seconds ${Date.parse(lastGood.startedAt) / 1000}\n`);
  expect(text).toContain(`due_timestamp_seconds ${Date.parse(dueAt) / 1000}\n`);
});

test("a dump that fails halfway becomes no snapshot, and leaves none of its run behind", async () => {
  await sql(
    "create table wide as select g, repeat(md5(g::text), 8) as text from generate_series(1, 600000) g",
  );
  onTestFinished(() => sql("drop table wide"));
  const before = (await snapshots()).length;
  const backup = begin("backup", "--to-repository");
  await sql(`do $$ begin for try in 1..6000 loop
    perform pg_stat_clear_snapshot(), pg_sleep(0.01);
    perform pg_terminate_backend(pid) from pg_stat_progress_copy where bytes_processed > 30000000;
    exit when found;
  end loop; end $$`);
  expect(await backup.done).toMatchObject(says(1, /Postgres could not be read, so no backup was made/));
  expect(await snapshots()).toHaveLength(before);
  expect(await firsthop("status")).toMatchObject(
    says(2, /The last backup failed. Postgres could not be read/),
  );
});

test("a run that is killed is reported, and the next one clears up after it", async () => {
  const { backup, unlock } = await stalledBackup();
  await docker("kill", `${NAME}-agent`);
  await backup.done;
  await eventually(async () => expect(await sessions(DUMPING)).toBe("0"));
  await unlock();
  expect(await firsthop("status")).toMatchObject(
    says(2, /agent is exited.*Its container was stopped, or died/s),
  );
  await docker("start", `${NAME}-agent`);
  await eventually(() => inside("agent", "test -S /tmp/agent.sock"));
  succeeded(await backUp());
  const { backups } = await report("backups", "--on-host");
  const needed = new Set(backups.flatMap((each) => Object.values(each.snapshots)));
  expect(Number(await inside("agent", "ls /state/repository/snapshots | wc -l"))).toBe(needed.size);
  succeeded(await firsthop("status"));
});

test("a bucket that is full or away gives a clear message, and the next run recovers", async () => {
  await inApp("head -c 30000000 /dev/urandom >/data/photo");
  const { blocks, bfree, bsize } = statfsSync(bucket.directory);
  await must("mount", ["-o", `remount,size=${(blocks - bfree) * bsize + 10e6}`, bucket.directory]);
  const full = await backUp();
  console.log(full.output);
  expect(full).toMatchObject(says(1, /is full|bucket is not full/));
  await must("mount", ["-o", "remount,size=400m", bucket.directory]);

  await bucket.stop();
  const [away, listing] = await Promise.all([backUp(), firsthop("backups")]).finally(() => bucket.start());
  console.log(away.output);
  for (const outcome of [away, listing])
    expect(outcome).toMatchObject(says(1, /cannot be reached from the host/));
  expect(away.output).toContain("The backup is on the host alone");
  expect((await report("backups")).backups[0].place).toBe("host");
  expect(succeeded(await backUp())).not.toContain("Warning");
  await bucket.restic("check");
});

test("a backup gives way to a migration, and then holds what that wrote", async () => {
  const { backup, unlock } = await stalledBackup();
  const deploy = describe({ app: { env: { RELEASE: "later" } } }).apply(ID);
  await eventually(() => expect(backup.output()).toContain("Giving way to a migration"));
  await eventually(async () => expect(await sessions(DUMPING)).toBe("0"));
  await unlock();
  await deploy;
  succeeded(await backup.done);
  expect(await bucket.restic("dump", "--path", "/postgres.dump", "latest", "/postgres.dump")).toContain(
    "migration later",
  );
});

test("a drill loads the newest backup, says what it found, and touches nothing live", async () => {
  const live = async () => [
    (await containers(NAME)).map(({ Id, State }) => [Id, State.StartedAt]),
    await docker("volume", "ls", "-q"),
    await sql("select datname from pg_database order by 1"),
    bucket.objects(),
  ];
  const before = await live();
  console.log(succeeded(await firsthop("drill")));
  const { trials } = await report("drill");
  expect(Object.fromEntries(trials.map(({ file, found }) => [file, found]))).toMatchObject({
    "postgres.dump": { tables: 1, rows: Number(await sql("select count(*) from records")) },
    "valkey.rdb": { keys: expect.any(Number) },
    "app.volumes.uploads.tar": { files: 1 },
  });
  expect(await live()).toEqual(before);

  const killed = begin("drill");
  await eventually(() => expect(killed.output()).toContain("Loading postgres.dump"));
  await kill(killed);
  await eventually(async () => expect(await live()).toEqual(before));
  succeeded(await firsthop("drill"));
});

test("a damaged backup fails the drill and the check, and a restore changes nothing", async () => {
  const [newest] = (await snapshots("--path", "/volumes/app.volumes.uploads")).slice(-1);
  for (const { path, offset } of await bucket.placesOfFirstBlob(
    `${newest.id}:/volumes/app.volumes.uploads`,
  )) {
    const sound = readFileSync(path);
    onTestFinished(() => writeFileSync(path, sound));
    writeFileSync(path, Buffer.from(sound).fill(0, offset + 20, offset + 40));
  }
  const [drill, check] = await Promise.all([
    firsthop("drill"),
    firsthop("restore", "--from-repository", "--check"),
  ]);
  console.log(drill.output);
  expect(drill).toMatchObject(says(2, /would NOT restore.*uploads\.tar .* FAILED.*is damaged/s));
  expect(check).toMatchObject(says(2, /is not whole/));
  await sql("insert into records values ('newer')");
  expect(await firsthop("restore", "--from-repository", "--yes")).toMatchObject(
    says(1, /The live data is untouched/),
  );
  expect(await sql("select id from records")).toContain("newer");
  succeeded(await firsthop("drill", "--on-host"));
});

test("--before restores the backup from before a mistake", async () => {
  await sleep(1000);
  const mistake = new Date().toISOString().slice(0, 19).replace("T", " ");
  await sql("delete from records");
  await inApp("rm /data/photo");
  succeeded(await backUp());
  expect(await firsthop("restore", "--from-repository", "--before", "2001-01-01")).toMatchObject(
    says(1, /The oldest ended at/),
  );
  succeeded(await firsthop("restore", "--from-repository", "--before", mistake, "--yes"));
  expect(await sql("select id from records")).toContain("migration undefined");
  expect(await inApp("ls /data")).toBe("photo");
});

test("after a restore that was killed, nothing is backed up until it is run again", async () => {
  const restore = begin("restore", "--from-repository", "--yes");
  await eventually(() => expect(restore.output()).toContain("Swapping"));
  await kill(restore);
  expect(await backUp()).toMatchObject(says(1, /A restore .* was cut short/));
  succeeded(await firsthop("restore", "--from-repository", "--yes"));
  succeeded(await backUp());
});

test("status exits with 2 once a backup is overdue", async () => {
  const now = Math.floor(Date.now() / 1000);
  const old = {
    since: 1,
    lastGood: { started: now - 9000, ended: now - 8990, bytes: 1, uploaded: 1 },
    warnings: [],
  };
  await inside("agent", `echo '${JSON.stringify(old)}' >/state/report.json`);
  await describe({
    app: { env: { RELEASE: "later" } },
    backups: { cron: `${(new Date().getUTCMinutes() + 30) % 60} * * * *` },
  }).apply(ID);
  expect(await firsthop("status")).toMatchObject(
    says(2, /A backup is overdue: the last good one is \d h old/),
  );
  succeeded(await backUp());
  succeeded(await firsthop("status"));
});

test("a shorter keep removes whole backups, and --start-over leaves the earlier series alone", async () => {
  const keep = { last: 2, hourly: 0, daily: 0, weekly: 0, monthly: 0 };
  await describe({ app: { env: { RELEASE: "later" } }, backups: { keep } }).apply(ID);
  succeeded(await backUp());
  const kept = (await report("backups")).backups;
  expect(kept).toHaveLength(2);
  expect(await snapshots()).toHaveLength(2 * new Set(Object.values(kept[0].snapshots)).size);

  await inside("agent", "echo another-host >/state/series");
  expect(await backUp()).toMatchObject(says(1, /from another host/));
  succeeded(await backUp("--start-over"));
  succeeded(await backUp());
  succeeded(await backUp());
  expect((await report("backups")).backups.slice(2)).toEqual(kept);
});

test("turning them off leaves nothing on the host, and all in the bucket", async () => {
  const before = bucket.objects();
  await describe({ backups: false }).apply(ID);
  expect(await docker("ps", "-a", "--format", "{{.Names}}")).not.toMatch(/kept-agent/);
  expect(await docker("volume", "ls", "-q")).not.toMatch(/kept-(backup|pipes|programs)/);
  expect(bucket.objects()).toEqual(before);
  expect(succeeded(await firsthop("drill", "--if-set"))).toContain("no scheduled backups");
  expect(await backUp()).toMatchObject(says(1, /has no scheduled backups. Set backups/));
});
