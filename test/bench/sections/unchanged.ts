/** The CPU of a backup of files that have not changed, against the first backup of them. */
import { BUCKET_SECRETS, Bucket } from "../../support/bucket.ts";
import { containers, docker } from "../../support/lab.ts";
import { succeeded } from "../../support/project.ts";
import { STACK, withDeployment } from "../support/deployed.ts";
import { FILL_ONE_GIGABYTE } from "../support/files.ts";
import { cpuSecondsUnder } from "../support/processes.ts";

const TARGET_PERCENT = 10;
const NAME = `firsthop-${STACK}`;

async function twoBackups(project) {
  const [[app], [agent]] = await Promise.all(["app", "agent"].map((role) => containers(NAME, role)));
  await docker("exec", "-w", "/data", app.Id, "sh", "-ec", FILL_ONE_GIGABYTE);
  async function cpuOfBackup() {
    const before = cpuSecondsUnder(agent.State.Pid);
    const outcome = await project.firsthop("backup", STACK, "--to-repository", "--json");
    succeeded(outcome);
    if (JSON.parse(outcome.stdout).bytes < 1e9) throw new Error(`The backup is too small: ${outcome.stdout}`);
    return cpuSecondsUnder(agent.State.Pid) - before;
  }
  return { first: await cpuOfBackup(), second: await cpuOfBackup() };
}

export async function measure() {
  const bucket = new Bucket(9104);
  await bucket.start();
  const measured = (backups) =>
    withDeployment(8452, { app: { volumes: { files: "/data" } }, backups }, twoBackups, BUCKET_SECRETS);
  try {
    const { cron, image } = bucket.settings();
    const results = {
      "on the host": await measured({ cron, image }),
      "with a bucket": await measured(bucket.settings()),
    };
    return {
      software: results["on the host"].software,
      targets: Object.entries(results).map(([where, { first, second }]) => ({
        measure: `CPU of the second backup against the first's, ${where}`,
        result: `${((100 * second) / first).toFixed(1)}%: ${second.toFixed(2)} s against ${first.toFixed(1)} s`,
        target: `at most ${TARGET_PERCENT}%`,
        met: (100 * second) / first <= TARGET_PERCENT,
      })),
      tables: [],
    };
  } finally {
    await bucket.remove();
  }
}
