/** A scheduled backup of 1 GB while the app serves, a second one of the same data, a drill and a restore. */
import { readdirSync, readFileSync, statSync } from "node:fs";
import { MIGRATE } from "../../deployed/fixture/index.ts";
import { BUCKET_SECRETS, Bucket } from "../../support/bucket.ts";
import { send } from "../../support/http.ts";
import { containers, docker, HOST, newClient } from "../../support/lab.ts";
import { failures, steadyLoad } from "../../support/load.ts";
import { succeeded } from "../../support/project.ts";
import { STACK, withDeployment } from "../support/deployed.ts";

const [PORT, NAME] = [8451, `firsthop-${STACK}`];
const [TARGET_MB, TARGET_PERCENT] = [512, 5];

const ROWS = `CREATE TABLE orders AS SELECT id, (SELECT string_agg(md5(id || ':' || n), '') FROM generate_series(1, 15) n) AS text
  FROM generate_series(1, 1000000) id; ALTER TABLE orders ADD PRIMARY KEY (id)`;
const KEYS = `for i = 1, 25000 do local parts = {} for n = 1, 25 do parts[n] = redis.sha1hex(i .. ':' .. n) end
  redis.call('SET', 'job:' .. i, table.concat(parts)) end`;
const FILES = "cd /data; for n in $(seq 500); do head -c 1000000 /dev/urandom >$n; done";
const SUM = "cd /data; md5sum * | md5sum";

/** The sum, over the processes now in these containers, of the most that each has had resident. */
function residentMb(ids) {
  const peaks = readdirSync("/proc").map((pid) => {
    try {
      if (!/^\d+$/.test(pid) || !ids.some((id) => readFileSync(`/proc/${pid}/cgroup`, "utf8").includes(id)))
        return 0;
      return Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? 0);
    } catch {
      return 0;
    }
  });
  return (peaks.reduce((sum, kb) => sum + kb, 0) * 1024) / 1e6;
}

export async function measure() {
  const bucket = new Bucket(9103);
  await bucket.start();
  const changes = { app: { migrate: MIGRATE, volumes: { files: "/data" } }, backups: bucket.settings() };
  return withDeployment(PORT, changes, (project) => run(project, bucket), BUCKET_SECRETS).finally(() =>
    bucket.remove(),
  );
}

async function run(project, bucket) {
  const inside = async (role, ...command) =>
    succeeded(await project.firsthop("exec", STACK, role, "--", ...command)).trim();
  const sql = (script) => inside("postgres", "psql", "-qAt", "-c", script);
  const stored = () => bucket.objects().reduce((sum, path) => sum + statSync(path).size, 0);
  const rows = [];
  async function timed(title, command, ...args) {
    const [started, before] = [performance.now(), stored()];
    const outcome = await project.firsthop(command, STACK, ...args, "--json");
    succeeded(outcome);
    const grown = stored() - before;
    rows.push([title, ((performance.now() - started) / 1000).toFixed(0), (grown / 1e6).toFixed(1)]);
    return { ...JSON.parse(outcome.stdout), grown };
  }
  await Promise.all([
    sql(ROWS),
    inside("valkey", "valkey-cli", "EVAL", KEYS, "0"),
    inside("app", "sh", "-ec", FILES),
  ]);
  await sql("CHECKPOINT");
  const sum = await inside("app", "sh", "-ec", SUM);

  const ids = (await containers(NAME, "agent")).map(({ Id }) => Id);
  let peakMb = 0;
  const sampler = setInterval(() => (peakMb = Math.max(peakMb, residentMb(ids))), 250);
  const visit = (path) =>
    send(`http://${HOST}:${PORT}${path}`, { from: newClient(), headers: { host: "app.test" } });
  const load = steadyLoad({
    row: { everyMs: 50, send: (count) => visit(`/record?id=${count}`) },
    job: { everyMs: 50, send: (count) => visit(`/enqueue?name=${count}&ms=0`) },
  });
  const first = await timed("The first backup", "backup", "--to-repository").finally(() => load.stop());
  const second = await timed("The second backup", "backup", "--to-repository");
  const third = await timed("The third, with nothing written since", "backup", "--to-repository");
  clearInterval(sampler);
  if (peakMb === 0) throw new Error("No process of the agent's container was found in /proc.");
  if (first.bytes < 1e9) throw new Error(`The backup holds only ${first.bytes} bytes.`);

  await timed("`firsthop drill`", "drill");
  await Promise.all([sql("DROP TABLE orders"), inside("app", "sh", "-ec", "rm /data/1*")]);
  await timed("`firsthop restore --from-repository`", "restore", "--from-repository", "--yes");
  if (
    (await sql("SELECT count(*) FROM orders")) !== "1000000" ||
    (await inside("app", "sh", "-ec", SUM)) !== sum
  )
    throw new Error("The restored data differs from what was backed up.");

  const failed = failures(load.answers).length;
  const slowest = Math.max(...load.answers.map(({ ms }) => ms));
  const percent = (100 * Math.max(second.grown, third.grown)) / first.grown;
  return {
    software: [
      `Docker ${await docker("version", "--format", "{{.Server.Version}}")}`,
      (await bucket.restic("version")).split(" compiled")[0],
    ],
    targets: [
      {
        measure: `Failed requests while ${(first.bytes / 1e9).toFixed(2)} GB is backed up`,
        result: `${failed} of ${load.answers.length}; the slowest took ${slowest.toFixed(0)} ms`,
        target: "none",
        met: failed === 0,
      },
      {
        measure: "Peak memory of the agent",
        result: `${peakMb.toFixed(0)} MB`,
        target: `under ${TARGET_MB} MB`,
        met: peakMb < TARGET_MB,
      },
      {
        measure: "A later backup's upload, against the first's",
        result: `${percent.toFixed(2)}%`,
        target: `under ${TARGET_PERCENT}%`,
        met: percent < TARGET_PERCENT,
      },
    ],
    figures: [
      {
        measure: "The first backup, the second, and a restore",
        result: `${rows[0][1]} s, ${rows[1][1]} s and ${rows.at(-1)[1]} s`,
      },
    ],
    tables: [[["Command", "Seconds", "MB added to the bucket"], ...rows]],
  };
}
